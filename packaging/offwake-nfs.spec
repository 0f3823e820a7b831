# scripts/package lays out the files, and this only packs them.
%global __os_install_post %{nil}
%global _build_id_links none

Name: offwake-nfs
Version: %{package_version}
Release: 1
Summary: %{package_summary}
License: MIT
AutoReqProv: no

%description
One static eBPF binary for NFS clients and servers, with a flight recorder.
The recorder's service is installed, but not enabled.

%install
cp -a "%{package_root}/." "%{buildroot}"

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
	systemctl disable --now offwake-nfs.service || true
fi

%files
%defattr(-,root,root)
%config(noreplace) /etc/default/offwake-nfs
/usr/bin/offwake-nfs
/usr/lib/systemd/system/offwake-nfs.service
/usr/share/bash-completion/completions/offwake-nfs
/usr/share/fish/vendor_completions.d/offwake-nfs.fish
/usr/share/zsh/*/_offwake-nfs
/usr/share/man/man1/*
/usr/share/offwake-nfs
%doc /usr/share/doc/offwake-nfs
