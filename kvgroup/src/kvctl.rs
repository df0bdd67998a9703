//! The command line, for `cargo install --features kvctl`.

fn main() -> std::process::ExitCode {
    kvctl::cli::main()
}
