//! The lowercase keywords that identify log entries and sections.

use super::log::LogSection;

/// A heading with one of these words and a number starts an entry.
pub const ENTRY_KEYWORDS: &[&str] = &[
    "session",
    "iteration",
    "sesión",
    "sesion",
    "sessão",
    "sitzung",
    "phiên",
    "会话",
    "會話",
    "세션",
    "セッション",
    "round",
    "entry",
    "run",
    "loop",
    "day",
    "第",
];

/// A heading with one of these words is an entry template.
pub const PLACEHOLDER_KEYWORDS: &[&str] =
    &["yyyy", "[date", "<date", "{date", "template", "模板", "xxx"];

/// A dated line that starts with one of these labels is log metadata, not an entry.
pub const METADATA_LABELS: &[&str] = &[
    "initialized",
    "initialised",
    "created",
    "started",
    "generated",
    "last updated",
    "last modified",
];

/// An undated heading with one of these words, above the dated entries, is the oldest entry.
pub const FIRST_ENTRY_KEYWORDS: &[&str] =
    &["session", "initial", "iteration", "setup", "set up", "set-up", "kickoff", "bootstrap"];

/// The label prefixes that open each section.
pub const SECTION_LABELS: &[(LogSection, &[&str])] = &[
    (
        LogSection::NextStep,
        &[
            "next",
            "what's next",
            "whats next",
            "what’s next",
            "remaining",
            "recommended next",
            "up next",
            "for next",
            "for the next",
            "下一步",
            "下一個",
            "下一个",
            "下次",
            "后续",
            "待办",
            "待辦",
            "接下来",
            "to do",
            "todo",
            "bước tốt nhất tiếp theo",
            "bước tiếp",
            "tiếp theo",
            "다음",
            "próximo",
            "próxima",
            "proximo",
            "siguiente",
            "naechste",
            "nächste",
            "次の",
        ],
    ),
    (
        LogSection::Blockers,
        &[
            "blocker",
            "blocked",
            "known issue",
            "open issue",
            "known risk",
            "已知问题",
            "已知問題",
            "已知风险",
            "阻塞",
            "待處理問題",
            "sự cố chặn",
            "rủi ro đã biết",
            "lỗi đã biết",
            "deuda",
            "bloqueo",
            "bekannte probleme",
            "차단",
        ],
    ),
    (
        LogSection::Verification,
        &[
            "verification",
            "verified",
            "tests",
            "testing",
            "test results",
            "evidence",
            "验证",
            "驗證",
            "測試狀態",
            "测试",
            "xác minh",
            "bằng chứng",
            "검증",
            "verificación",
            "verificacion",
            "verifikation",
        ],
    ),
    (
        LogSection::Files,
        &[
            "files",
            "relevant files",
            "key files",
            "changed files",
            "modified files",
            "关键文件",
            "更新的文件",
            "更新过的文件",
            "修改的文件",
            "file quan trọng",
            "cambios",
            "aenderungen",
            "änderungen",
            "archivos",
        ],
    ),
];

/// A section that contains only these words counts as empty.
pub const EMPTY_SECTION_WORDS: &[&str] = &[
    "none",
    "n/a",
    "no",
    "nothing",
    "无",
    "無",
    "không",
    "không có",
    "없음",
    "ninguno",
    "keine",
    "-",
    "tbd",
];
