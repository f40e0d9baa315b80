//go:build e2e

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// diskTool runs one of the programs that judge a disk's file.
func diskTool(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testtool.Need(t, name), args...).CombinedOutput()
	// blkid exits with 2, and in silence, when it finds nothing.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && name == "blkid" && exit.ExitCode() == 2 && len(out) == 0 {
		return ""
	}
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

// scribble fills the start of a disk.
func scribble(t *testing.T, disk string, length int) {
	t.Helper()
	f := must(os.OpenFile(disk, os.O_WRONLY, 0))(t)
	_, err := f.Write(bytes.Repeat([]byte{0xa5}, length))
	check(t, errors.Join(err, f.Close()))
}

// digestOf returns the SHA-256 of part of a file.
func digestOf(t testing.TB, path string, offset, length int64) string {
	t.Helper()
	f := must(os.Open(path))(t)
	defer f.Close()
	sum := sha256.New()
	if _, err := io.CopyN(sum, io.NewSectionReader(f, offset, length), length); err != nil {
		t.Fatalf("reading %s: %v", path, err)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// diskPartition is in sectors of 512 bytes.
type diskPartition struct {
	Start, Size int64
	Type, UUID  string
}

func partitionsOf(t *testing.T, disk string) []diskPartition {
	t.Helper()
	var dump struct {
		PartitionTable struct{ Partitions []diskPartition }
	}
	out := diskTool(t, "sfdisk", "--json", disk)
	if err := json.Unmarshal([]byte(out), &dump); err != nil {
		t.Fatalf("sfdisk said of %s: %s", disk, out)
	}
	return dump.PartitionTable.Partitions
}

// checkPartitionTable also fails if the backup GPT is not at the disk's end.
func checkPartitionTable(t *testing.T, disk string) {
	t.Helper()
	if out := diskTool(t, "sgdisk", "--verify", disk); !strings.Contains(out, "No problems found") || strings.Contains(out, "Creating new GPT") {
		t.Errorf("sgdisk finds fault with %s:\n%s", disk, out)
	}
}

// checkPartitions wants a raw image's partitions and then a config drive.
func checkPartitions(t *testing.T, disk, image string) {
	t.Helper()
	checkPartitionTable(t, disk)
	got, want := partitionsOf(t, disk), partitionsOf(t, image)
	if len(got) != len(want)+1 || !slices.Equal(got[:len(want)], want) {
		t.Fatalf("the partitions are %+v, want %+v and one more", got, want)
	}
	if found := probeAt(t, disk, got[len(want)].Start*512, "LABEL"); !slices.Equal(found, []string{"config-2"}) {
		t.Errorf("the last partition is labelled %q, want config-2", found)
	}
}

func probeAt(t *testing.T, disk string, offset int64, tags ...string) []string {
	t.Helper()
	args := []string{"--probe", "--output", "value", "--offset", strconv.FormatInt(offset, 10)}
	for _, tag := range tags {
		args = append(args, "--match-tag", tag)
	}
	return strings.Fields(diskTool(t, "blkid", append(args, disk)...))
}

// signaturesAt lists the filesystems and partition tables that start at the offsets.
func signaturesAt(t *testing.T, disk string, offsets []int64) (found []string) {
	t.Helper()
	for _, offset := range offsets {
		found = append(found, probeAt(t, disk, offset, "TYPE", "PTTYPE")...)
	}
	return found
}

// checkBlank looks at the old partitions' offsets too, because the next OS is
// likely to put its partitions in the same places.
func checkBlank(t *testing.T, disk string, offsets []int64) {
	t.Helper()
	if found := signaturesAt(t, disk, offsets); len(found) > 0 {
		t.Errorf("blkid still finds %q on %s", found, disk)
	}
	if out := diskTool(t, "wipefs", "--no-act", disk); out != "" {
		t.Errorf("wipefs still finds signatures on %s:\n%s", disk, out)
	}
	// sgdisk would recover a table from its backup alone.
	if out := diskTool(t, "sgdisk", "--print", disk); !strings.HasPrefix(out, "Creating new GPT entries") {
		t.Errorf("sgdisk still finds a partition table on %s:\n%s", disk, out)
	}
}
