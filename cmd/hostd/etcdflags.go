package main

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/hostd-project/hostd/internal/store/etcd"
)

func etcdFlags(flags *pflag.FlagSet, c *etcd.Config) {
	// They are checked later, since a flag's error repeats its value and a URL can hold a password.
	flags.StringSliceVar(&c.Endpoints, "etcd-endpoints", nil, "keep the store in the etcd at these `URLS`, which other daemons may share; repeatable")
	flags.StringVar(&c.Prefix, "etcd-prefix", etcd.DefaultPrefix, "the `text` that starts every key in etcd")
	flags.StringVar(&c.CACert, "etcd-ca", "", "trust only the authorities in this PEM `file` for etcd (default: the system's)")
	flags.StringVar(&c.Cert, "etcd-cert", "", "the certificate to show etcd, a PEM `file`")
	flags.StringVar(&c.Key, "etcd-key", "", "its key, a PEM `file`")
	flags.StringVar(&c.Username, "etcd-username", "", "log in to etcd as this `user`")
	flags.StringVar(&c.PasswordFile, "etcd-password-file", "", "the `file` that holds that user's password")
}

func checkEtcd(c etcd.Config) error {
	switch {
	case len(c.Endpoints) == 0 && (c.Prefix != etcd.DefaultPrefix || c.CACert+c.Cert+c.Key+c.Username+c.PasswordFile != ""):
		return errors.New("the other etcd settings need --etcd-endpoints")
	case len(c.Endpoints) == 0:
		return nil
	case (c.Username == "") != (c.PasswordFile == ""):
		return errors.New("--etcd-username and --etcd-password-file go together")
	}
	if err := c.Check(); err != nil {
		return fmt.Errorf("--etcd-endpoints: %w", err)
	}
	return nil
}
