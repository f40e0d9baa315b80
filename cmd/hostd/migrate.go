package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/internal/store/etcd"
)

// migration is what `hostd migrate` was asked for.
type migration struct {
	to, dataDir string
	etcd        etcd.Config
}

// migrateMain runs `hostd migrate`, and returns its exit code.
func migrateMain(args []string, stdout, stderr io.Writer) int {
	var m migration
	flags := pflag.NewFlagSet("hostd migrate", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&m.to, "to", "", "the `store` to fill: etcd, or bolt for the data folder's database")
	flags.StringVar(&m.dataDir, "data-dir", "", "the daemon's data `folder`")
	etcdFlags(flags, &m.etcd)
	flags.Usage = func() {
		fmt.Fprintf(stdout, "Copy the store between a data folder and etcd. Stop every daemon first.\n\n"+
			"Usage: hostd migrate --to etcd|bolt --data-dir DIR --etcd-endpoints URLS [flags]\n\n%s", flags.FlagUsages())
	}
	err := flags.Parse(args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return 0
	case err != nil:
	case flags.NArg() > 0 || m.to != "etcd" && m.to != "bolt" || m.dataDir == "" || len(m.etcd.Endpoints) == 0:
		err = errors.New("migrate takes --to etcd or --to bolt, --data-dir and --etcd-endpoints")
	default:
		err = checkEtcd(m.etcd)
	}
	if err != nil {
		fmt.Fprintf(stderr, "hostd: %v\nRun 'hostd migrate --help' for usage.\n", err)
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second interrupt kills
	copied, err := m.run(ctx)
	if err != nil {
		fmt.Fprintf(stderr, "hostd: migrate to %s: %v\n", m.to, err)
		return 1
	}
	fmt.Fprintf(stdout, "Copied and verified %d entries, at revision %d.\n", copied.Entries, copied.Revision)
	if m.to == "etcd" {
		fmt.Fprintf(stdout, "Give every daemon a copy of seal.key, and start them with --etcd-endpoints.\n"+
			"Then move %s away: a daemon started on it would act on old state.\n", m.database())
	} else {
		fmt.Fprintf(stdout, "Start one daemon on %s, with the same seal.key and without --etcd-endpoints.\n"+
			"Then delete the keys at %s in etcd: a daemon started on them would act on old state.\n", m.dataDir, m.etcd.Prefix)
	}
	return 0
}

func (m migration) database() string { return filepath.Join(m.dataDir, "hostd.db") }

func (m migration) run(ctx context.Context) (copied store.Copied, err error) {
	lock, err := store.LockFolder(m.dataDir)
	if err != nil {
		return copied, err
	}
	defer lock.Close()
	switch _, err := os.Lstat(m.database()); {
	case m.to == "bolt" && err == nil:
		return copied, fmt.Errorf("%s exists; move it away first", m.database())
	case m.to == "etcd" && err != nil, err != nil && !errors.Is(err, fs.ErrNotExist):
		return copied, err
	}
	cluster, err := etcd.Connect(m.etcd)
	if err != nil {
		return copied, err
	}
	defer cluster.Close()
	if m.to == "etcd" {
		return m.toEtcd(ctx, cluster)
	}
	return m.toBolt(ctx, cluster)
}

func (m migration) toEtcd(ctx context.Context, cluster *etcd.Cluster) (copied store.Copied, err error) {
	from, err := store.OpenBolt(m.database())
	if err != nil {
		return copied, err
	}
	defer from.Close()
	err = cluster.Import(ctx, func(to store.Store) (err error) {
		copied, err = store.Copy(ctx, to, from)
		return err
	})
	return copied, err
}

func (m migration) toBolt(ctx context.Context, cluster *etcd.Cluster) (copied store.Copied, err error) {
	err = cluster.Export(ctx, func(from store.Store) error {
		return store.CreateBolt(m.database(), func(to store.Store) (err error) {
			copied, err = store.Copy(ctx, to, from)
			return err
		})
	})
	if err != nil {
		return copied, err
	}
	return copied, store.HandToOwner(m.dataDir, m.database())
}
