use std::ops::Range;

/// Moves a device's times onto the client's clock. Their difference is unknown and drifts, so it is
/// corrected just enough that nothing starts before it was sent or ends after that was heard.
#[derive(Default)]
pub(super) struct Clock {
    offset: i128,
    last_end: u64,
}

impl Clock {
    /// Keeps the length of `ran`, and keeps operations in their order.
    pub(super) fn translate(&mut self, ran: Range<u64>, sent: u64, heard: u64) -> Range<u64> {
        let length = ran.end.saturating_sub(ran.start);
        let (earliest, latest) = (sent.max(self.last_end), heard.saturating_sub(length));
        let start = (i128::from(ran.start) + self.offset).min(latest.into()).max(earliest.into());
        self.offset = start - i128::from(ran.start);
        self.last_end = (start as u64).saturating_add(length);
        start as u64..self.last_end
    }

    /// For an operation that the device did not time: no length, and as early as it can have been.
    pub(super) fn untimed(&self, sent: u64) -> Range<u64> {
        sent.max(self.last_end)..sent.max(self.last_end)
    }
}

#[cfg(test)]
mod tests {
    use super::Clock;

    #[test]
    fn times_keep_their_lengths_and_gaps_between_sending_and_hearing() {
        let mut clock = Clock::default();
        assert_eq!(clock.translate(9_000..9_030, 100, 200), 170..200);
        assert_eq!(clock.translate(9_050..9_060, 110, 300), 220..230);
        assert_eq!(clock.translate(9_070..9_080, 400, 500), 400..410);
        assert_eq!(clock.untimed(120), 410..410);
    }
}
