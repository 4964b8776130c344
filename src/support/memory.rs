//! How much memory this process may use.

use std::sync::OnceLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The most bytes that one request may allocate: the machine's memory, or less where a container or `ulimit` allows
/// less.
///
/// Data and networks that need more are refused before they are allocated.
pub fn memory_limit() -> u64 {
    static LIMIT: OnceLock<u64> = OnceLock::new();
    *LIMIT.get_or_init(|| {
        let mut system = System::new();
        system.refresh_memory();
        let container = system.cgroup_limits().map(|limits| limits.total_memory);
        // A system that does not report its memory reports zero.
        let reported = [system.total_memory()].into_iter().chain(container).filter(|&bytes| bytes > 0);
        reported.chain(address_space_left(&mut system)).min().unwrap_or(u64::MAX)
    })
}

/// The bytes that `ulimit -v` and `ulimit -d` still allow, given the code, stacks and heap that are mapped already.
#[cfg(unix)]
fn address_space_left(system: &mut System) -> Option<u64> {
    let limits = [rlimit::Resource::AS, rlimit::Resource::DATA].into_iter().filter_map(|limit| limit.get_soft().ok());
    let limit = limits.filter(|&bytes| bytes != rlimit::INFINITY).min()?;
    let id = sysinfo::get_current_pid().ok()?;
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[id]),
        false,
        ProcessRefreshKind::nothing().with_memory(),
    );
    Some(limit.saturating_sub(system.process(id).map_or(0, sysinfo::Process::virtual_memory)))
}

#[cfg(not(unix))]
fn address_space_left(_: &mut System) -> Option<u64> {
    None
}
