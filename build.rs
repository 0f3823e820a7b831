//! Compiles `bpf/` into a skeleton in `OUT_DIR`.

#[cfg(feature = "record")]
fn main() {
    use std::{env, path::Path};

    println!("cargo::rerun-if-changed=bpf");
    let out_dir = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let built = libbpf_cargo::SkeletonBuilder::new()
        .source("bpf/offwake.bpf.c")
        .clang_args(["-Wall", "-Werror", "-mcpu=v2", "-Ibpf"])
        .build_and_generate(Path::new(&out_dir).join("offwake.skel.rs"));
    if let Err(error) = built {
        eprintln!("cannot compile bpf/ (scripts/build installs clang): {error:#}");
        std::process::exit(1);
    }
}

#[cfg(not(feature = "record"))]
fn main() {}
