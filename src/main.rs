//! The entry point of the `muster` executable. It sets the allocator and calls the library's `main`.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    muster::main()
}
