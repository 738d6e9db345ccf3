//! A fake `gin.exe`. For any snapshot, it places the one file that the variable `GIN_FILE` names.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let args = Vec::from_iter(env::args().skip(1));
    match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["view", "versions"] => println!(r#"{{"versions":[1]}}"#),
        ["view", "place", "--version", "1", "--snapshot", snapshot, "--into", folder] => {
            fs::copy(env::var("GIN_FILE")?, Path::new(folder).join("shop.test.js"))?;
            println!(r#"{{"root":"{snapshot}"}}"#);
        }
        _ => return Err(format!("unknown arguments: {args:?}").into()),
    }
    Ok(())
}
