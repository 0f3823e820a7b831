//! Compiles `bpf/` into skeletons in `OUT_DIR`.

#[cfg(feature = "record")]
fn main() {
    use std::{env, path::Path};

    println!("cargo::rerun-if-changed=bpf");
    let out_dir = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    for (source, skeleton) in [
        ("bpf/offwake.bpf.c", "offwake.skel.rs"),
        ("bpf/protocol/protocol.bpf.c", "protocol.skel.rs"),
    ] {
        let built = libbpf_cargo::SkeletonBuilder::new()
            .source(source)
            .clang_args(["-Wall", "-Werror", "-mcpu=v2"])
            .build_and_generate(Path::new(&out_dir).join(skeleton));
        if let Err(error) = built {
            eprintln!("cannot compile {source} (scripts/build installs clang): {error:#}");
            std::process::exit(1);
        }
    }
}

#[cfg(not(feature = "record"))]
fn main() {}
