//! Tells the launcher and the MPI library from a process's name and path, which anyone may read.

const OPEN_MPI: &str = "Open MPI";
const INTEL_MPI: &str = "Intel MPI";
const MVAPICH: &str = "MVAPICH2";
const MPICH: &str = "MPICH";

/// The start of a process's name, its launcher, and the only library that has such a process.
/// Launchers start each other, so the more telling come first.
const PROGRAMS: [(&str, &str, Option<&str>); 17] = [
    ("orted", "mpirun", Some(OPEN_MPI)),
    ("prted", "mpirun", Some(OPEN_MPI)),
    ("orterun", "mpirun", Some(OPEN_MPI)),
    ("prterun", "mpirun", Some(OPEN_MPI)),
    ("hydra_bstrap_pr", "Hydra", Some(INTEL_MPI)),
    ("pmi_proxy", "Hydra", Some(INTEL_MPI)),
    ("hydra_pmi_proxy", "Hydra", None),
    ("mpiexec.hydra", "Hydra", None),
    ("mpispawn", "mpirun_rsh", Some(MVAPICH)),
    ("mpirun_rsh", "mpirun_rsh", Some(MVAPICH)),
    ("torchrun", "torchrun", None),
    ("pt_elastic", "torchrun", None),
    ("mpirun", "mpirun", None),
    ("mpiexec", "mpiexec", None),
    ("aprun", "aprun", None),
    ("jsrun", "jsrun", None),
    ("srun", "srun", None),
];

/// Words in a launcher's path. Intel also makes a compiler, so its name alone says nothing.
const VENDORS: [(&str, &str); 11] = [
    ("mvapich", MVAPICH),
    ("openmpi", OPEN_MPI),
    ("/hpcx", OPEN_MPI),
    ("/ompi/", OPEN_MPI),
    ("/impi", INTEL_MPI),
    ("intelmpi", INTEL_MPI),
    ("oneapi/mpi/", INTEL_MPI),
    ("oneapi-mpi", INTEL_MPI),
    ("/pals/", "Cray MPICH"),
    ("mpich", MPICH),
    ("/usr/bin/hydra_pmi_proxy", MPICH),
];

/// The lesser of two is the more telling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Launcher(usize);

impl Launcher {
    pub fn called(process: &str) -> Option<Self> {
        let fits = |program| {
            process.strip_prefix(program).is_some_and(|end| end.is_empty() || end.starts_with('.'))
        };
        PROGRAMS.iter().position(|&(program, ..)| fits(program)).map(Self)
    }

    pub fn name(self) -> &'static str {
        PROGRAMS[self.0].1
    }

    pub fn library(self, path: &str) -> Option<&'static str> {
        let path = path.to_ascii_lowercase();
        let by_path = VENDORS.iter().find(|(word, _)| path.contains(word));
        PROGRAMS[self.0].2.or(by_path.map(|&(_, library)| library))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_named_only_where_the_launcher_shows_it() {
        for (process, path, library) in [
            ("orted", "orted", Some(OPEN_MPI)),
            ("mpirun.openmpi", "mpirun.openmpi", Some(OPEN_MPI)),
            ("hydra_pmi_proxy", "/sw/MVAPICH2/2.3/intel/bin/hydra_pmi_proxy", Some(MVAPICH)),
            ("hydra_pmi_proxy", "/opt/intel/oneapi/mpi/2021/bin/hydra_pmi_proxy", Some(INTEL_MPI)),
            ("mpirun", "/sw/intel-19/bin/mpirun", None),
            ("srun", "srun", None),
        ] {
            assert_eq!(Launcher::called(process).unwrap().library(path), library, "{path}");
        }
        assert_eq!(Launcher::called("srunner"), None);
    }
}
