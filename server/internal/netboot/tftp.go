package netboot

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/pin/tftp/v3"

	"github.com/hostd-project/hostd/api"
)

// TFTPPort is where firmware asks for its loader.
const TFTPPort = 69

const (
	maxTransfers = 512
	// maxClientTransfers keeps one address from using up maxTransfers.
	maxClientTransfers = 8
	transferTimeout    = 5 * time.Minute
	blockTimeout       = 2 * time.Second
	// maxBlockBytes fits an Ethernet frame. Many ROMs cannot join fragments.
	maxBlockBytes = 1468
	// maxBlockBytes6 allows for the longer header of IPv6.
	maxBlockBytes6 = maxBlockBytes - 20
)

var errBusy = errors.New("too many transfers; try again")

// ServeTFTP serves loaders and the files that GRUB loads, read-only, until ctx ends. A transfer whose client
// has gone quiet can last a few seconds longer.
func (s *Service) ServeTFTP(ctx context.Context, conn net.PacketConn) error {
	running := transfers{byClient: map[string]int{}}
	server := tftp.NewServer(func(path string, to io.ReaderFrom) error {
		from := to.(tftp.OutgoingTransfer).RemoteAddr()
		client := from.IP.String()
		if !running.begin(client) {
			return errBusy
		}
		defer running.end(client)
		return s.send(ctx, path, to)
	}, nil)
	server.SetTimeout(blockTimeout)
	server.SetBackoff(func(int) time.Duration { return 0 })
	server.SetBlockSize(maxBlockBytes)
	if conn.LocalAddr().(*net.UDPAddr).IP.To4() == nil {
		server.SetBlockSize(maxBlockBytes6)
	}
	defer context.AfterFunc(ctx, server.Shutdown)()
	return server.Serve(conn)
}

func (s *Service) send(ctx context.Context, path string, to io.ReaderFrom) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout) // opening a rescue's file can wait for a download
	defer cancel()
	f, err := s.openForTFTP(ctx, path)
	if err != nil {
		return err
	}
	release := func() { _ = f.close() } // it was only read
	defer release()
	defer context.AfterFunc(ctx, release)()
	if _, err := to.ReadFrom(plainErrorReader{f}); err != nil {
		// UEFI starts a transfer only to learn the size, so an early end is not a fault and does not count as a
		// fetch. The middle of the path is not logged, because it can hold a boot's secret.
		parts := splitPath(path)
		s.log.Debug("a TFTP transfer ended early", "folder", parts[0], "file", parts[len(parts)-1], "error", err)
		return err
	}
	f.sent(ctx)
	return nil
}

// plainErrorReader keeps a file's path out of read errors, which are sent to the client.
type plainErrorReader struct{ io.ReadSeeker }

func (p plainErrorReader) Read(b []byte) (int, error) {
	n, err := p.ReadSeeker.Read(b)
	if err != nil && !errors.Is(err, io.EOF) {
		err = errors.New("the transfer was stopped")
	}
	return n, err
}

// transfers counts the TFTP transfers in progress.
type transfers struct {
	mu       sync.Mutex
	total    int
	byClient map[string]int
}

func (t *transfers) begin(client string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.total >= maxTransfers || t.byClient[client] >= maxClientTransfers {
		return false
	}
	t.total++
	t.byClient[client]++
	return true
}

func (t *transfers) end(client string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.total--
	if t.byClient[client]--; t.byClient[client] == 0 {
		delete(t.byClient, client)
	}
}

// tftpFile is a file to send. After a complete transfer, sent records the stage that the boot has reached.
type tftpFile struct {
	io.ReadSeeker
	close func() error
	sent  func(context.Context)
}

// openForTFTP opens a loader, a GRUB script or a boot's file. TFTP serves all three because Debian's signed
// GRUB lacks HTTP and may not load modules. The errors are sent to the client.
func (s *Service) openForTFTP(ctx context.Context, path string) (tftpFile, error) {
	f := tftpFile{close: func() error { return nil }, sent: func(context.Context) {}}
	parts := splitPath(path)
	machine, isScript := strings.CutPrefix("/"+strings.Join(parts, "/"), grubRoute)
	switch {
	case strings.Join(parts, "/") == grubEntryPath:
		f.ReadSeeker = strings.NewReader(grubEntry)
	case isScript:
		script, err := s.scriptFor(ctx, grub, grubFields(machine))
		if err != nil {
			return f, err
		}
		f.ReadSeeker = strings.NewReader(script)
	case len(parts) == 4 && parts[0] == "boot":
		files, err := s.boots.Files(ctx, parts[1], parts[2])
		if err != nil {
			return f, errNoFile
		}
		if f.ReadSeeker, err = BootFile(files, parts[3]); err != nil {
			_ = files.Ramdisk.Close() // it was only read
			return f, errNoFile
		}
		f.close = files.Ramdisk.Close
	case len(parts) == 4 && parts[0] == "rescue":
		file, err := s.boots.RescueFile(ctx, parts[1], parts[2], parts[3])
		if err != nil {
			return f, errNoFile
		}
		f.ReadSeeker, f.close = file, file.Close
	default:
		loader, err := s.openLoader(path)
		if err != nil {
			return f, err
		}
		f = tftpFile{loader, loader.Close, func(ctx context.Context) { loader.plan.Reached(ctx, api.BootLoaderFetched) }}
	}
	return f, nil
}
