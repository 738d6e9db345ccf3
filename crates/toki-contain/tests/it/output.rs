//! Output arrives whole and unchanged, and never decides when a run ends.

use std::{fs, time::Duration};

use toki_contain::{End, Launch, Terminal};

use crate::fixture::{TestDir, eventually, run_on, spawn, spawn_on};

const TERMINAL: Terminal = Terminal { stdout: true, stderr: true, columns: 132, rows: 43 };

/// Writes and returns a file with every byte value, far larger than a pipe or a terminal holds.
fn write_sample(dir: &TestDir) -> Vec<u8> {
    let sample: Vec<u8> = (0..1 << 20).map(|index: u32| (index % 257) as u8).collect();
    fs::write(dir.path("sample"), &sample).unwrap();
    sample
}

#[test]
fn every_byte_arrives_through_pipes_and_terminals_though_children_hold_them_open() {
    for terminal in [None, Some(TERMINAL)] {
        let dir = TestDir::new();
        let sample = write_sample(&dir);
        let finished = run_on(terminal, dir.launch(&["family", "print", "sample"]));
        assert_eq!(finished.report.end, End::Exited(0));
        assert!(finished.stdout == sample && finished.stderr == sample, "{terminal:?}");
    }
}

#[test]
fn output_waits_for_a_reader_that_comes_after_the_end() {
    for terminal in [None, Some(TERMINAL)] {
        let dir = TestDir::new();
        let running = spawn_on(terminal, dir.launch(&["args", "late"])).unwrap();
        eventually(|| !dir.path("record").exists());
        let mut output = Vec::new();
        running.wait(|_, bytes| output.extend_from_slice(bytes)).unwrap();
        assert_eq!(output, b"[\"late\"]\n");
    }
}

#[test]
fn a_stalled_reader_does_not_delay_the_time_out() {
    let dir = TestDir::new();
    let launch = Launch { timeout: Duration::from_millis(200), ..dir.launch(&["flood"]) };
    let stall = |_, _: &[u8]| eventually(|| !dir.path("record").exists());
    assert_eq!(spawn(launch).unwrap().wait(stall).unwrap().end, End::TimedOut);
}

#[cfg(unix)]
#[test]
fn only_the_streams_asked_for_are_terminals() {
    let dir = TestDir::new();
    let script = "for fd in 0 1 2; do if [ -t $fd ]; then echo $fd; fi; done";
    for (stdout, stderr, expected) in
        [(false, false, ""), (true, false, "1\n"), (false, true, "2\n"), (true, true, "1\n2\n")]
    {
        let terminal = Some(Terminal { stdout, stderr, ..TERMINAL });
        assert_eq!(run_on(terminal, dir.shell(script)).text(), expected);
    }
}

#[cfg(unix)]
#[test]
fn a_terminal_has_the_size_asked_for() {
    let dir = TestDir::new();
    assert_eq!(run_on(Some(TERMINAL), dir.shell("stty size <&2")).text(), "43 132\n");
}
