// SPDX-License-Identifier: GPL-2.0

//! Sealing a watch, and asking later whether it has the same pages.
//!
//! Pages are looked up with no lock of ours held, because a fault can call the notifier. Three
//! rules keep a replacement from slipping past meanwhile:
//!
//! - A seal counts only if its watch is still valid *after* the pages were listed.
//! - No invalidation of the watch's range may be in flight at that moment. One that started before
//!   the watch was made has left it valid, and may have replaced a page since the pin.
//! - A recheck gives the watch its new token *before* it compares. A replacement that the
//!   comparison does not see ends later, and the notifier's call at its end kills that token.

use super::{
    attachment::Attachment, monitor::Guard, outbox::Outbox, page_list::PageList, seals::Seal,
    watch::Watch, watcher::Watcher,
};
use crate::{
    os::{
        admin,
        error::{Result, EAGAIN, EBUSY, EEXIST, EINVAL, ENOENT, ESTALE},
        index::Entry,
        Word64,
    },
    protocol::{
        event::{Kind, Span},
        status::{self, Tokens},
        words::Word,
    },
};

type Found<'a> = Entry<'a, Outbox, Watch>;

/// One watch, and not a later one with its cookie.
#[derive(Clone, Copy)]
struct Named<'a> {
    attachment: &'a Attachment,
    cookie: u64,
    first_token: u64,
}

impl Named<'_> {
    /// Fails with `ENOENT` if the watch has been removed.
    fn change<T>(self, change: impl FnOnce(&mut Found<'_>) -> Result<T>) -> Result<T> {
        self.change_under(&mut self.attachment.monitor.lock(), change)
    }

    fn change_under<T>(
        self,
        watches: &mut Guard<'_>,
        change: impl FnOnce(&mut Found<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut queue = self.attachment.queue(watches)?;
        let mut entry = queue.0.get(self.cookie).ok_or(ENOENT)?;
        match entry.values().1.token == self.first_token {
            true => change(&mut entry),
            false => Err(ENOENT),
        }
    }
}

/// A seal's pages, which one thread at a time may have. So nobody is told of a token while the
/// comparison that it rests on is unfinished.
struct Loan<'a> {
    watch: Named<'a>,
    pages: Option<PageList>,
}

impl<'a> Loan<'a> {
    fn new(watch: Named<'a>) -> Result<Self> {
        let pages = watch.change(|entry| {
            let seal = entry.values().0.seals.get(watch.cookie).ok_or(EINVAL)?;
            seal.pages.take().ok_or(EBUSY)
        })?;
        let pages = Some(pages);
        Ok(Self { watch, pages })
    }

    /// Returns the watch's token, which is new if there is anything to compare.
    fn rearm(&self, tokens: &Tokens<Word64>) -> Result<(u64, Option<Span>)> {
        self.watch.change(|entry| {
            let (outbox, watch) = entry.values();
            if watch.kind() != Kind::Sealed {
                return Err(ESTALE);
            }
            let seal = outbox.seals.get(self.watch.cookie).ok_or(EINVAL)?;
            let doubt = seal.doubt.take();
            let word = outbox.status_word(watch).ok_or(EINVAL)?;
            if doubt.is_some() {
                status::validate(word, tokens.issue());
            }
            Ok((word.load(), doubt))
        })
    }

    fn compare(&mut self, span: Span) -> Result {
        self.pages.as_mut().ok_or(EINVAL)?.compare(span)
    }

    fn break_seal(&self) {
        let _ = self.watch.change(|entry| {
            let (outbox, watch) = entry.values();
            watch.set_kind(Kind::Extended);
            outbox.status_word(watch).map(status::invalidate);
            Ok(())
        });
    }
}

impl Drop for Loan<'_> {
    /// If the watch has been removed, the pages are freed here, after unlocking.
    fn drop(&mut self) {
        let _ = self.watch.change(|entry| {
            let seal = entry.values().0.seals.get(self.watch.cookie);
            seal.ok_or(EINVAL)?.pages = self.pages.take();
            Ok(())
        });
    }
}

/// The span of a watch that can be given a seal.
fn sealable(entry: &mut Found<'_>) -> Result<Span> {
    let (cookie, span) = (entry.key(), entry.span());
    let (outbox, watch) = entry.values();
    if outbox.seals.get(cookie).is_some() {
        return Err(EEXIST);
    }
    match outbox.status_word(watch).ok_or(EINVAL)?.load() == watch.token {
        true => Ok(span),
        false => Err(ESTALE),
    }
}

impl Watcher {
    fn named(&self, cookie: u64) -> Result<Named<'_>> {
        let attachment = self.attachment.as_ref().ok_or(ENOENT)?;
        attachment.change(|mut queue| {
            let first_token = queue.0.get(cookie).ok_or(ENOENT)?.values().1.token;
            Ok(Named {
                attachment,
                cookie,
                first_token,
            })
        })
    }

    /// Records the pages behind a watch, as a pin that may `write` has them.
    pub(crate) fn seal(&self, cookie: u64, write: bool) -> Result {
        let watch = self.named(cookie)?;
        let span = watch.change(sealable)?;
        let pages = PageList::new(span, write, self.quotas.share())?;
        let mut seal = Some(Seal::new(cookie, pages)?);
        // Declared after the seal, so that a refused one is freed after unlocking.
        let mut watches = watch.attachment.monitor.lock();
        let is_unsettled = watches.in_flight.may_overlap(span);
        watch.change_under(&mut watches, |entry| {
            sealable(entry)?;
            if is_unsettled {
                return Err(EAGAIN);
            }
            let (outbox, watch) = entry.values();
            outbox.seals.add(&mut seal)?;
            watch.set_kind(Kind::Sealed);
            admin::note_seal();
            Ok(())
        })
    }

    /// Returns the watch's token, if it still has the pages of its seal.
    pub(crate) fn recheck(&self, cookie: u64) -> Result<u64> {
        let mut loan = Loan::new(self.named(cookie)?)?;
        let broken = |error: &_| admin::note_recheck(cookie, Span::default(), Err(*error));
        let (token, doubt) = loan.rearm(&self.tokens).inspect_err(broken)?;
        if let Some(doubt) = doubt {
            let compared = loan.compare(doubt);
            admin::note_recheck(cookie, doubt, compared);
            compared.inspect_err(|_| loan.break_seal())?;
        }
        Ok(token)
    }

    /// Fails unless `span` has the pages of the watch's seal just now.
    pub(crate) fn compare(&self, cookie: u64, span: Span) -> Result {
        Loan::new(self.named(cookie)?)?.compare(span)
    }
}
