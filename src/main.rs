fn main() -> std::process::ExitCode {
    offwake_nfs::run()
}
