//! Reads a network namespace's counters of failed connections, which no program can suppress.

use std::fs;

/// Packets with no route, refused TCP connections, and UDP datagrams to a closed port.
const FAILURE_COUNTERS: &[&str] =
    &["OutNoRoutes", "Ip6OutNoRoutes", "AttemptFails", "NoPorts", "Udp6NoPorts"];

/// Returns whether a connection failed in the network namespace of the process `pid`.
pub(super) fn has_failed_connection(pid: u32) -> bool {
    // A kernel without IPv6 has no `snmp6`.
    let ipv4_table = fs::read_to_string(format!("/proc/{pid}/net/snmp")).unwrap_or_default();
    let ipv6_table = fs::read_to_string(format!("/proc/{pid}/net/snmp6")).unwrap_or_default();

    // `snmp` alternates lines of names and of values, and `snmp6` has one pair on each line.
    let ipv4_lines: Vec<&str> = ipv4_table.lines().collect();
    let ipv4_counters = (ipv4_lines.chunks_exact(2))
        .flat_map(|lines| lines[0].split_whitespace().zip(lines[1].split_whitespace()));
    let ipv6_counters = ipv6_table.lines().filter_map(|line| line.split_once(char::is_whitespace));
    ipv4_counters
        .chain(ipv6_counters)
        .any(|(name, value)| FAILURE_COUNTERS.contains(&name) && value.trim() != "0")
}
