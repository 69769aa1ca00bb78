// SPDX-License-Identifier: BSD-2-Clause

//! Finds a site's logs in folders and behind links, and unpacks those that were rotated.

use std::{
    collections::HashSet,
    fs::{self, File, Metadata},
    io::{self, BufReader, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use rustix::process::geteuid;
use walkdir::{DirEntry, WalkDir};

use super::reader::Reader;

const GZIP: &[u8] = b"\x1f\x8b";

/// Read as text, these would seem to hold no message, or only some. Each has a mark at an offset.
const OTHER_FORMATS: [(usize, &[u8], &str); 10] = [
    (0, GZIP, "it is compressed twice; pipe it through zcat"),
    (0, b"\xfd7zXZ", "it is packed by xz; pipe it through xzcat"),
    (4, b"1AY&SY", "it is packed by bzip2; pipe it through bzcat"),
    (
        0,
        b"\x28\xb5\x2f\xfd",
        "it is packed by zstd; pipe it through zstdcat",
    ),
    (
        0,
        b"\x04\x22\x4d\x18",
        "it is packed by lz4; pipe it through lz4cat",
    ),
    (0, b"PK\x03\x04", "it is a zip archive; unpack it"),
    (257, b"ustar", "it is a tar archive; unpack it"),
    (
        0,
        b"LPKSHHRH",
        "it is a journal; pipe in `journalctl --file`",
    ),
    (0, b"\xff\xfe", "it is UTF-16; convert it to UTF-8"),
    (0, b"\xfe\xff", "it is UTF-16; convert it to UTF-8"),
];

/// Enough of a file's start to hold any of those marks.
const HEAD: u64 = 512;

/// A file or folder that was not read to its end.
pub struct Unread {
    pub path: PathBuf,
    pub reason: String,
}

fn head_of(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD).read_to_end(&mut head)?;
    Ok(head)
}

fn read_log(reader: &mut Reader, mut input: Box<dyn Read>) -> io::Result<()> {
    let mut head = head_of(&mut input)?;
    if head.starts_with(GZIP) {
        input = Box::new(MultiGzDecoder::new(io::Cursor::new(head).chain(input)));
        head = head_of(&mut input)?;
    }
    for (offset, mark, reason) in OTHER_FORMATS {
        if head.get(offset..).is_some_and(|it| it.starts_with(mark)) {
            return Err(io::Error::other(reason));
        }
    }
    reader.read(BufReader::new(head.chain(input)))
}

struct Search<'a> {
    reader: &'a mut Reader,
    /// By device and inode, so that no number of links makes anything count twice.
    seen: HashSet<(u64, u64)>,
    unread: Vec<Unread>,
}

impl Search<'_> {
    fn is_new(&mut self, file: &Metadata) -> bool {
        self.seen.insert((file.dev(), file.ino()))
    }

    fn fail(&mut self, path: &Path, reason: impl ToString) {
        let (path, reason) = (path.to_owned(), reason.to_string());
        self.unread.push(Unread { path, reason });
    }

    fn read_argument(&mut self, path: &Path) -> io::Result<()> {
        if path == Path::new("-") {
            return read_log(self.reader, Box::new(io::stdin().lock()));
        }
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            self.read_folder(path, metadata.uid());
        } else if self.is_new(&metadata) {
            read_log(self.reader, Box::new(File::open(path)?))?;
        }
        Ok(())
    }

    fn read_folder(&mut self, folder: &Path, owner: u32) {
        let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
        let mut walk = walk.into_iter();
        while let Some(entry) = walk.next() {
            match entry {
                Ok(entry) => {
                    let is_wanted = self.visit(&entry, owner).unwrap_or_else(|error| {
                        self.fail(entry.path(), error);
                        false
                    });
                    if entry.file_type().is_dir() && !is_wanted {
                        walk.skip_current_dir();
                    }
                }
                // The other kind of error is a link to a folder that is being read already.
                Err(error) => {
                    if let Some(cause) = error.io_error() {
                        self.fail(error.path().unwrap_or(folder), cause);
                    }
                }
            }
        }
    }

    /// Reads a file, or returns whether to enter a folder. FIFOs and devices are no logs.
    fn visit(&mut self, entry: &DirEntry, folders_owner: u32) -> io::Result<bool> {
        let target = fs::metadata(entry.path())?;
        // Any user can put a link into a site's folder, which must not lead root astray.
        if entry.depth() > 0 && entry.path_is_symlink() {
            let maker = fs::symlink_metadata(entry.path())?.uid();
            if ![0, geteuid().as_raw(), folders_owner, target.uid()].contains(&maker) {
                return Err(io::Error::other(format!(
                    "user {maker} made this link to a file of another user's; name it to read it"
                )));
            }
        }
        let is_new = self.is_new(&target);
        if is_new && target.is_file() {
            // Its owner may have put a FIFO in its place by now.
            let mut options = File::options();
            options.read(true).custom_flags(libc::O_NONBLOCK);
            read_log(self.reader, Box::new(options.open(entry.path())?))?;
        }
        Ok(is_new)
    }
}

/// Reads all that it can, and returns the rest.
pub fn read_all(reader: &mut Reader, paths: &[PathBuf]) -> Vec<Unread> {
    let mut search = Search {
        reader,
        seen: HashSet::new(),
        unread: Vec::new(),
    };
    let standard_input = [PathBuf::from("-")];
    for path in if paths.is_empty() {
        &standard_input
    } else {
        paths
    } {
        if let Err(error) = search.read_argument(path) {
            search.fail(path, error);
        }
    }
    search.unread
}
