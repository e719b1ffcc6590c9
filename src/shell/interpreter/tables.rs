//! Tables that classify common programs by their effect on their arguments.

/// Programs that write nothing, except through [`OUTPUT_OPTIONS`].
pub const READER_PROGRAMS: &[&str] = &[
    "cat",
    "head",
    "tail",
    "less",
    "more",
    "bat",
    "nl",
    "tac",
    "wc",
    "grep",
    "egrep",
    "fgrep",
    "rg",
    "ag",
    "ack",
    "fd",
    "jq",
    "yq",
    "diff",
    "cmp",
    "comm",
    "cut",
    "tr",
    "sort",
    "uniq",
    "column",
    "paste",
    "fold",
    "rev",
    "od",
    "hexdump",
    "xxd",
    "strings",
    "base64",
    "md5sum",
    "sha1sum",
    "sha256sum",
    "sha512sum",
    "shasum",
    "cksum",
    "sed",
    "awk",
    "gawk",
    "date",
    "sleep",
    "seq",
    "ps",
    "id",
    "whoami",
    "uname",
    "printenv",
    "get-content",
];

/// Programs that access at most file metadata, and so cannot read the key's content.
pub const METADATA_ONLY_PROGRAMS: &[&str] = &[
    "ls", "stat", "file", "test", "[", "du", "df", "tree", "true", "false", ":", "set", "export",
    "local", "declare", "readonly", "unset", "exit", "return", "wait", "basename", "shift",
    "break", "continue",
];

/// Programs that write every operand.
pub const WRITER_PROGRAMS: &[&str] = &[
    "tee",
    "touch",
    "truncate",
    "mkdir",
    "mkfifo",
    "mknod",
    "sponge",
    "ed",
    "ex",
    "vi",
    "vim",
    "nvim",
    "nano",
    "emacs",
    "dos2unix",
    "unix2dos",
    "fallocate",
    "chmod",
    "chown",
    "chgrp",
    "chattr",
    "setfacl",
    "sqlite3",
    "rename",
    "mount",
    "umount",
    "sd",
    "set-content",
    "add-content",
    "out-file",
    "new-item",
];

/// Programs that remove every operand, recursively.
pub const REMOVER_PROGRAMS: &[&str] =
    &["rm", "rmdir", "unlink", "shred", "trash", "trash-put", "rimraf", "del", "remove-item"];

/// Programs that replace each operand, unless an option selects standard output.
pub const COMPRESSOR_PROGRAMS: &[&str] =
    &["gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz", "zstd", "compress"];

/// Groups of programs, each with the options whose value is an output path.
pub const OUTPUT_OPTIONS: &[(&[&str], &[&str])] = &[
    (
        &[
            "sort", "curl", "iconv", "shuf", "base64", "tree", "pandoc", "gcc", "cc", "rustc",
            "go", "gpg", "strace",
        ],
        &["-o", "--output", "--output-dir", "--dump-header"],
    ),
    (&["curl"], &["-D", "-c"]),
    (&["wget"], &["-O", "-o", "-P", "--output-document", "--directory-prefix"]),
    (&["unzip"], &["-d"]),
    (&["openssl"], &["-out"]),
];

/// Options of unknown programs whose value is assumed to be an output path.
pub const COMMON_OUTPUT_OPTIONS: &[&str] =
    &["--output", "--out", "--outfile", "--out-dir", "--outDir"];
/// Options of unknown programs whose value is assumed to be an excluded path.
pub const EXCLUDE_OPTIONS: &[&str] =
    &["--exclude", "--extend-exclude", "--ignore", "--ignore-pattern", "--ignore-path", "--skip"];

/// Arguments with which an unknown program is assumed to write its operands.
pub const IN_PLACE_ARGUMENTS: &[&str] =
    &["--write", "-w", "--fix", "--in-place", "--inplace", "-i", "fmt", "format"];
