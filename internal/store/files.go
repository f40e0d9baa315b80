package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// lockWait covers a daemon that has been killed and is not quite gone.
const lockWait = time.Second

func inUse(path string) error {
	return fmt.Errorf("%s is in use: another hostd is running on this data folder; stop it first", path)
}

// LockFolder keeps every other daemon and restore out of a data folder.
func LockFolder(dir string) (io.Closer, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for giveUp := time.Now().Add(lockWait); ; time.Sleep(lockWait / 20) {
		switch err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return f, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), f.Close())
		case time.Now().After(giveUp):
			return nil, errors.Join(inUse(dir), f.Close())
		}
	}
}

// WriteSecretFile durably makes a file that only its owner can read, whole or not at all.
func WriteSecretFile(path string, data []byte) error {
	return WriteWhole(path, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

// WriteWhole is WriteSecretFile for a file that fill writes, under a temporary name.
func WriteWhole(path string, fill func(*os.File) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return ExplainFull(err)
	}
	defer os.Remove(f.Name())
	if err := errors.Join(fill(f), f.Sync(), f.Close()); err != nil {
		return ExplainFull(err)
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return ExplainFull(err)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// HandToOwner lets a service's user read what root has put in its folder.
func HandToOwner(dir string, paths ...string) error {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	for _, path := range paths {
		err = errors.Join(err, os.Lchown(path, int(owner.Uid), int(owner.Gid)))
	}
	return err
}

var errFull = errors.New("the disk is full; make room on it and try again")

// ExplainFull says what to do about an error that comes of a lack of room.
func ExplainFull(err error) error {
	if err == nil || errors.Is(err, errFull) {
		return err
	}
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		// bbolt keeps only the text of a failure to grow its file.
		if errors.Is(err, errno) || strings.HasSuffix(err.Error(), errno.Error()) {
			return fmt.Errorf("%w (%w)", errFull, errno)
		}
	}
	return err
}
