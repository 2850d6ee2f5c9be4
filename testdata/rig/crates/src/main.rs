//! `ostree container`: ostree runs this as an extension, with the subcommand first.

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("starting the runtime");
    if let Err(error) = runtime.block_on(ostree_ext::cli::run_from_iter(std::env::args_os())) {
        eprintln!("error: {error:#}");
        std::process::exit(1);
    }
}
