//! Picks options out of Cargo's command line.

/// Every value of a long option such as `--config`, in order. What follows `--` is not Cargo's.
pub fn option_values<'a>(args: &'a [String], option: &str) -> Vec<&'a str> {
    let mut args = args.iter().map(String::as_str).take_while(|arg| *arg != "--");
    let mut values = Vec::new();
    while let Some(arg) = args.next() {
        match arg.strip_prefix(option) {
            Some("") => values.extend(args.next()),
            Some(rest) => values.extend(rest.strip_prefix('=')),
            None => {}
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_both_spellings_and_stops_at_the_programs_arguments() {
        let args = "--target a test --target-dir b --target=c -- --target d";
        let args: Vec<_> = args.split(' ').map(str::to_owned).collect();
        assert_eq!(option_values(&args, "--target"), ["a", "c"]);
    }
}
