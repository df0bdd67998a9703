//! The command line. It lies in the library, so that the server's package can install it too.

fn main() -> std::process::ExitCode {
    kvctl::cli::main()
}
