# rpmbuild -bb ckptd.spec, with the source tarball in SOURCES. On RHEL it needs EPEL and CRB.
# Name other MPIs with: --define 'mpis NAME=/path/to/mpicc,...'
%{!?mpis: %global mpis openmpi=%{_libdir}/openmpi/bin/mpicc,mpich=%{_libdir}/mpich/bin/mpicc}
%{!?_unitdir: %global _unitdir %{_prefix}/lib/systemd/system}
# The layers replace functions of the MPIs and of libc, which link-time optimisation would drop.
%global _lto_cflags %{nil}
# A site chooses its MPI by module, so the package requires none.
%global __requires_exclude ^lib(mpi|mpich)\\.so

Name:           ckptd
Version:        0.1.0
Release:        1%{?dist}
Summary:        Checkpoint and restart for MPI jobs
License:        MIT
Source0:        ckptd-%{version}.tar.xz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  binutils gcc meson >= 0.61 mpich-devel openmpi-devel protobuf-c-compiler
BuildRequires:  pkgconfig(inih) pkgconfig(jansson) pkgconfig(libevent) pkgconfig(libisal)
BuildRequires:  pkgconfig(libprotobuf-c) pkgconfig(libsodium) pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libuv) pkgconfig(libxxhash) pkgconfig(libzstd) pkgconfig(pmix)
%if 0%{?rhel} == 8
BuildRequires:  python39
%else
BuildRequires:  python3 >= 3.9
%endif

%description
ckptd brings a running MPI job to a standstill, drains the messages in flight
and saves each rank, so that the same command line continues the job after a
crash or a time limit. Programs need no change and no relinking.

%prep
%setup -q

%build
meson setup build-rpm --prefix=%{_prefix} --libdir=%{_libdir} -Dmpi=%{mpis} \
  -Dexporter=enabled -Dimages=enabled -Dlocal_tier=enabled -Dsystemd=enabled
meson compile -C build-rpm

%install
meson install -C build-rpm --destdir %{buildroot}
install -D -m 644 systemd/ckptd.conf %{buildroot}%{_sysconfdir}/ckptd/ckptd.conf
rm -r %{buildroot}%{_datadir}/modulefiles

%post
%{?systemd_post:%systemd_post ckptd.socket ckptd.service ckpt-exporter.service}

%preun
%{?systemd_preun:%systemd_preun ckptd.socket ckptd.service ckpt-exporter.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart ckptd.service ckpt-exporter.service}

%files
%license LICENSE
%config(noreplace) %{_sysconfdir}/ckptd/ckptd.conf
%{_bindir}/ckpt*
%{_datadir}/bash-completion/completions/ckptctl
%{_datadir}/doc/ckptd/
%{_includedir}/ckptclient.*
%{_libdir}/ckptd/
%{_libdir}/libckptclient*
%{_libdir}/pkgconfig/ckptclient*.pc
%{_mandir}/man?/ckpt*
%{_unitdir}/ckpt*
