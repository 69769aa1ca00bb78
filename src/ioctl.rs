// SPDX-License-Identifier: GPL-2.0

//! The ioctls, except for the work of the two that take arrays.

use kernel::{
    fs::{file::flags, File},
    mm::MmWithUser,
    page::PAGE_SIZE,
    prelude::*,
    sync::atomic::Relaxed,
};

use crate::{
    file::OpenFile,
    mapping::Area,
    os::{index::Item, user},
    protocol::event::{Event, Kind},
    queue::Ring,
    tables::{Tables, MAX_RING_SLOTS},
    uapi,
    watch::{user_span, Watch, MAX_FILE_WATCHES},
};

const SETUP_FLAGS: u32 = uapi::UMMUNOTIFY_SETUP_PROTECTION;
pub(crate) const WATCH_FLAGS: u32 = uapi::UMMUNOTIFY_WATCH_ONESHOT;

impl OpenFile {
    /// `mm` is the caller's address space, which the file belongs to.
    pub(crate) fn dispatch(
        &self,
        file: &File,
        mm: &MmWithUser,
        command: u32,
        argument: UserPtr,
    ) -> Result {
        match command {
            // Asking is not use.
            uapi::UMMUNOTIFY_QUERY => return self.query(argument),
            uapi::UMMUNOTIFY_EXCHANGE_FEATURES => self.exchange_features(argument),
            uapi::UMMUNOTIFY_REGISTER_REGION => self.register_region(mm, argument),
            uapi::UMMUNOTIFY_UNREGISTER_REGION => self.unregister_region(argument),
            uapi::UMMUNOTIFY_SETUP => self.setup(file, argument),
            uapi::UMMUNOTIFY_WATCH => self.watch(mm, argument),
            uapi::UMMUNOTIFY_UNWATCH => self.unwatch(argument),
            _ => Err(ENOTTY),
        }?;
        self.used.store(true, Relaxed);
        Ok(())
    }

    fn exchange_features(&self, argument: UserPtr) -> Result {
        if self.used.load(Relaxed) {
            return Err(EINVAL);
        }
        user::write(argument, 0u32)
    }

    fn register_region(&self, mm: &MmWithUser, argument: UserPtr) -> Result {
        // Clients leave `flags` and `reserved` uninitialised.
        let region: uapi::ummunotify_register_ioctl = user::read(argument)?;
        let length = region.end.checked_sub(region.start).ok_or(EINVAL)?;
        let span = user_span(mm, region.start, length.max(1))?;
        let watch = Watch::new(Kind::Classic, self.tokens.issue(), 0);
        let item = Item::new(region.user_cookie, span, watch)?;
        self.ticket.quotas.watches.take(1)?;
        self.add_watches(&mut [Some(item)], &mut 0)
            .map_err(|error| if error == EEXIST { EINVAL } else { error })
    }

    fn unregister_region(&self, argument: UserPtr) -> Result {
        let cookie = user::read(argument)?;
        let item = self.monitor.queue.lock().remove(cookie).ok_or(EINVAL)?;
        self.discard(&mut [Some(item)]);
        Ok(())
    }

    fn query(&self, argument: UserPtr) -> Result {
        let request: uapi::ummunotify_query = user::read_sized(argument)?;
        if request.flags != 0 {
            return Err(EINVAL);
        }
        let limits = self.ticket.limits();
        let reply = uapi::ummunotify_query {
            features: (uapi::UMMUNOTIFY_FEATURE_RING | uapi::UMMUNOTIFY_FEATURE_WATCH).into(),
            setup_flags: SETUP_FLAGS,
            watch_flags: WATCH_FLAGS,
            max_ring_slots: MAX_RING_SLOTS,
            max_file_watches: MAX_FILE_WATCHES,
            max_user_watches: limits.watches,
            max_user_files: limits.files,
            max_user_pages: limits.pages,
            ..request
        };
        user::write(argument, reply)
    }

    fn setup(&self, file: &File, argument: UserPtr) -> Result {
        if file.flags() & flags::O_ACCMODE != flags::O_RDWR {
            return Err(EBADF);
        }
        let request: uapi::ummunotify_setup = user::read_sized(argument)?;
        if request.flags & !SETUP_FLAGS != 0
            || request.ring_slots > MAX_RING_SLOTS
            || request.ring_slots.count_ones() > 1
        {
            return Err(EINVAL);
        }
        if self.tables.as_ref().is_some() {
            return Err(EBUSY);
        }
        let slots = request.ring_slots as usize;
        let tables = Tables::new(slots, self.ticket.quotas.clone())?;
        let copies = KVVec::from_elem(Event::default(), slots, GFP_KERNEL_ACCOUNT)?;
        let mut ring = Some(Ring::new(tables.clone(), copies));

        // The reply goes first, so that a fault leaves the file as it was.
        let reply = uapi::ummunotify_setup {
            ring_records: PAGE_SIZE as u32,
            ring_offset: Area::Ring.byte_offset(),
            ring_size: Area::Ring.bytes(slots),
            consumer_offset: Area::Consumer.byte_offset(),
            consumer_size: Area::Consumer.bytes(slots),
            status_offset: Area::Status.byte_offset(),
            status_size: Area::Status.bytes(slots),
            ..request
        };
        user::write(argument, reply)?;

        let mut queue = self.monitor.queue.lock();
        queue.adopt_ring(&mut ring)?;
        let protection = request.flags & uapi::UMMUNOTIFY_SETUP_PROTECTION != 0;
        self.monitor.wants_protection.store(protection, Relaxed);
        self.tables.populate(tables);
        Ok(())
    }
}
