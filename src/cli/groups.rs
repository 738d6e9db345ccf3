//! Groups the commands in `toki --help` and in the reference by who needs them.

use clap::Command;

/// A heading, and the commands that are listed under it.
pub(crate) struct CommandGroup {
    pub(crate) heading: &'static str,
    names: &'static [&'static str],
}

/// Every visible command, in the order in which it is listed.
pub(crate) const GROUPS: &[CommandGroup] = &[
    CommandGroup {
        heading: "Running commands and inspecting runs",
        names: &[
            "run",
            "watch",
            "list",
            "show",
            "failures",
            "logs",
            "wait",
            "cancel",
            "retry",
            "apply",
            "fetch",
            "artifacts",
            "source",
            "workspaces",
            "ui",
        ],
    },
    CommandGroup {
        heading: "Test history",
        names: &["tests", "triage", "bisect", "stress", "ingest"],
    },
    CommandGroup {
        heading: "Setting up",
        names: &["init", "doctor", "login", "logout", "shim", "completions", "down", "version"],
    },
    CommandGroup {
        heading: "Operating a fleet",
        names: &[
            "coordinator",
            "worker",
            "workers",
            "invite",
            "token",
            "revoke",
            "audit",
            "toolchain",
            "cas",
            "gc",
            "backup",
        ],
    },
    CommandGroup {
        heading: "Integrating with other tools",
        names: &["mcp", "receipt", "verify", "outbox", "openapi"],
    },
];

impl CommandGroup {
    /// Returns this group's subcommands of `toki`, in the group's order.
    pub(crate) fn commands<'a>(&self, toki: &'a Command) -> impl Iterator<Item = &'a Command> {
        self.names.iter().map(|name| toki.find_subcommand(name).expect("a group lists commands"))
    }
}

/// Replaces the single list of commands in the help of `toki` with one list for each group.
///
/// Clap cannot group subcommands. It renders each group as the help of a separate command, which
/// keeps its colours and wrapping, and the real subcommands are hidden.
pub(super) fn with_groups(toki: Command) -> Command {
    let style = toki.get_styles().get_header();
    let mut lists = String::new();
    for group in GROUPS {
        let commands = group.commands(&toki).zip(0..).map(|(it, at)| it.clone().display_order(at));
        let list = Command::new("toki")
            .subcommands(commands)
            .disable_help_subcommand(true)
            .help_template("{subcommands}")
            .render_help();
        lists += &format!("{style}{}:{style:#}\n{}\n", group.heading, list.ansi());
    }
    lists += "See `toki help COMMAND` for a command's options and examples.";
    toki.before_help(lists)
        .help_template("{about}\n\n{usage-heading} {usage}\n\n{before-help}{all-args}{after-help}")
        .mut_subcommands(|command| command.hide(true))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::{super::Cli, *};

    #[test]
    fn every_visible_command_is_in_exactly_one_group() {
        let toki = Cli::command();
        let visible = toki.get_subcommands().filter(|command| !command.is_hide_set());
        let mut visible: Vec<_> = visible.map(Command::get_name).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|group| group.names).copied().collect();
        visible.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, visible);
    }
}
