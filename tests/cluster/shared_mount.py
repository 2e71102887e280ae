"""Mounts a folder through FUSE, with the quirks of a shared file system.

Usage: shared_mount.py FOLDER MOUNT_POINT [QUIRK...]

cached-names       A folder's name keeps standing for the first folder that it was seen to name,
                   as it does on an NFS client for up to a minute.
no-flock           flock fails, as on Lustre by default.
no-folder-rename   Folders cannot be renamed, as on a mount of an object store.
no-rename          Nothing can be renamed.
"""

import errno
import os
import sys

import mfusepy

STAT_FIELDS = ("mode", "nlink", "uid", "gid", "size", "atime", "mtime", "ctime")


class SharedMount(mfusepy.Operations):
    use_ns = True

    def __init__(self, folder, quirks):
        self.folder = folder
        self.quirks = quirks
        self.seen_folders = {}

    def real(self, path):
        parent, name = os.path.split(path)
        if "cached-names" not in self.quirks:
            return self.folder + path
        if parent not in self.seen_folders:
            self.seen_folders[parent] = os.open(self.folder + parent, os.O_RDONLY)
        return f"/proc/self/fd/{self.seen_folders[parent]}/{name}"

    def getattr(self, path, fh=None):
        status = os.lstat(self.real(path))
        return {
            f"st_{field}": getattr(status, f"st_{field}{'_ns' if 'time' in field else ''}")
            for field in STAT_FIELDS
        }

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self.real(path))]

    def mkdir(self, path, mode):
        os.mkdir(self.real(path), mode)

    def rmdir(self, path):
        os.rmdir(self.real(path))

    def unlink(self, path):
        os.unlink(self.real(path))

    def rename(self, old, new):
        is_folder = os.path.isdir(self.real(old))
        if "no-rename" in self.quirks or (is_folder and "no-folder-rename" in self.quirks):
            raise mfusepy.FuseOSError(errno.ENOTSUP)
        os.rename(self.real(old), self.real(new))

    def open(self, path, flags):
        return os.open(self.real(path), flags)

    def create(self, path, mode, flags=None):
        return os.open(self.real(path), os.O_RDWR | os.O_CREAT, mode)

    def truncate(self, path, length, fh=None):
        os.truncate(self.real(path), length)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def release(self, path, fh):
        os.close(fh)

    def flock(self, path, fh, op):
        if "no-flock" in self.quirks:
            raise mfusepy.FuseOSError(errno.ENOSYS)
        return 0  # Like a lock that holds for one machine only, this keeps nobody out.


if __name__ == "__main__":
    folder, mount_point, *quirks = sys.argv[1:]
    mount = SharedMount(os.path.abspath(folder), quirks)
    mfusepy.FUSE(mount, mount_point, foreground=True, nothreads=True)
