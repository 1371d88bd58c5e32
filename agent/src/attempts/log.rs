use std::collections::VecDeque;

use oclave_protocol::limits::LOG_BYTES;

/// Leaves room for the line that says what is missing.
const HALF: usize = LOG_BYTES / 2 - 64;

/// What a job has printed: all of it, or its beginning and its end.
#[derive(Default)]
pub struct Log {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
    /// How much of the head the portal has seen.
    shown: usize,
}

impl Log {
    pub fn add(&mut self, text: &[u8]) {
        let (head, rest) = text.split_at(text.len().min(HALF - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        let surplus = self.tail.len().saturating_sub(HALF);
        self.tail.drain(..surplus);
        self.left_out += surplus;
    }

    /// The whole lines that are new since the last call.
    pub fn news(&mut self) -> String {
        let new = &self.head[self.shown..];
        let lines = &new[..new.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1)];
        self.shown += lines.len();
        String::from_utf8_lossy(lines).into_owned()
    }

    pub fn into_text(mut self) -> String {
        if self.left_out > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_keeps_both_ends_within_the_limit() {
        let mut log = Log::default();
        log.add(b"first\nsec");
        assert_eq!((log.news(), log.news()), ("first\n".to_owned(), String::new()));
        log.add(&vec![b'.'; 3 * LOG_BYTES]);
        log.add(b"last\n");
        let text = log.into_text();
        assert!(text.starts_with("first\nsec..") && text.ends_with("..last\n") && text.len() <= LOG_BYTES);
        assert!(text.contains(&format!("[{} bytes left out]", 3 * LOG_BYTES + 14 - 2 * HALF)));
    }
}
