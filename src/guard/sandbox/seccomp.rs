//! A seccomp filter that prevents a sandboxed program from injecting input into the terminal that
//! it shares with the outer shell. Detaching the terminal instead would leave the agent with none.

/// Each ABI's audit architecture id and its `ioctl` syscall number.
const IOCTL_SYSCALL_NUMBERS: &[(u32, u32)] = &[
    (0xc000_003e, 16),          // x86-64
    (0xc000_003e, 0x4000_0202), // x32
    (0x4000_0003, 54),          // i386
    (0xc000_00b7, 29),          // AArch64
    (0x4000_0028, 54),          // ARM
    (0xc000_00f3, 29),          // RISC-V
];
const TIOCSTI: u32 = 0x5412;
const TIOCLINUX: u32 = 0x541c;

// Offsets in `struct seccomp_data`. The kernel reads only the low 32 bits of an ioctl request.
const SYSCALL_NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
const IOCTL_REQUEST_OFFSET: u32 = 24;

const SECCOMP_RET_ALLOW: u32 = 0x7fff_0000;
const SECCOMP_RET_EPERM: u32 = 0x0005_0001;

/// Builds the filter in classic BPF, the format that `bwrap --seccomp` reads.
pub fn build_seccomp_filter() -> Vec<u8> {
    IOCTL_SYSCALL_NUMBERS
        .iter()
        .flat_map(encode_architecture_rules)
        .chain([encode_return(SECCOMP_RET_ALLOW)])
        .flatten()
        .collect()
}

/// Encodes the instructions that reject `TIOCSTI` and `TIOCLINUX` for one ABI.
fn encode_architecture_rules(&(architecture, ioctl_number): &(u32, u32)) -> [Vec<u8>; 8] {
    let load = |offset| encode_bpf_instruction(0x20, (0, 0), offset);
    let jump_if_equal = |value, true_offset, false_offset| {
        encode_bpf_instruction(0x15, (true_offset, false_offset), value)
    };

    [
        load(ARCHITECTURE_OFFSET),
        jump_if_equal(architecture, 0, 6),
        load(SYSCALL_NUMBER_OFFSET),
        jump_if_equal(ioctl_number, 0, 4),
        load(IOCTL_REQUEST_OFFSET),
        jump_if_equal(TIOCSTI, 1, 0),
        jump_if_equal(TIOCLINUX, 0, 1),
        encode_return(SECCOMP_RET_EPERM),
    ]
}

fn encode_return(action: u32) -> Vec<u8> {
    encode_bpf_instruction(0x06, (0, 0), action)
}

fn encode_bpf_instruction(code: u16, (true_offset, false_offset): (u8, u8), value: u32) -> Vec<u8> {
    [&code.to_ne_bytes()[..], &[true_offset, false_offset], &value.to_ne_bytes()].concat()
}
