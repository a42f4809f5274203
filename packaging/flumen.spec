# Wraps the files that scripts/package has laid out, which also defines the macros.
Name: %{package_name}
Version: %{package_version}
Release: 1
Summary: Log agent that runs Apache Flume configurations
License: Apache-2.0
AutoReqProv: no
Requires: glibc >= 2.17
Requires(pre): /usr/sbin/useradd, /usr/sbin/groupadd, coreutils
Conflicts: %{other}

# What the rpm of CentOS 7 reads.
%global _binary_payload w9.gzdio
%global _build_id_links none
%global __os_install_post %{nil}

%description
%{contents}

%install
cp -a %{tree}/. %{buildroot}

%pre -f %{packaging}/set-up

%posttrans -f %{packaging}/restart

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl stop flumen.service 'flumen@*.service'
fi

%postun -f %{packaging}/deb/postrm

%files
%dir %attr(750, root, flumen) /etc/flumen
%config(noreplace) /etc/flumen/*
/usr/bin/flumen
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
/usr/share/man/man1/*
%doc /usr/share/doc/%{name}
