# shellcheck shell=bash
# What a cross build for arm64 needs. Source it after toolchain.sh.

arm64_triple=aarch64-unknown-linux-gnu
arm64_cache=${XDG_CACHE_HOME:-$HOME/.cache}/offwake-nfs-arm64

has_arm64_rust() {
	[[ -d $(rustc --print target-libdir --target "$arm64_triple") ]]
}

# A target's library fits only the compiler that it came with, so conda-forge supplies both.
install_arm64_rust() {
	local version conda=$arm64_cache/rust
	has_arm64_rust && return
	if [[ ! -x $conda/bin/rustc ]]; then
		command -v rustup >/dev/null && rustup target add "$arm64_triple" && return
		command -v micromamba >/dev/null || {
			echo "Rust lacks the target $arm64_triple: install rustup or micromamba" >&2
			return 1
		}
		version=$(oldest_rust)
		micromamba create --quiet --yes --no-deps --prefix "$conda" --override-channels \
			--channel conda-forge "rust=$version" "rust-std-$arm64_triple=$version" \
			"rust-std-$(rustc --print host-tuple)=$version" >&2 || return
	fi
	PATH=$conda/bin:$PATH
}

unpack_arm64_libraries() (
	use_foreign_apt arm64 "$arm64_cache/apt" &&
		rm -rf "$1.partial" &&
		unpack_packages "$1.partial" libelf-dev zlib1g-dev &&
		mv "$1.partial" "$1"
)

# Sets up this shell so that `cargo --target $arm64_triple` works.
use_arm64_toolchain() {
	local libraries=$arm64_cache/libraries
	install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	install_arm64_rust
	[[ -d $libraries ]] || unpack_arm64_libraries "$libraries"
	export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
	export CFLAGS_aarch64_unknown_linux_gnu=-I$libraries/usr/include
	export LIBBPF_SYS_LIBRARY_PATH_aarch64_unknown_linux_gnu=$libraries/usr/lib/aarch64-linux-gnu
}
