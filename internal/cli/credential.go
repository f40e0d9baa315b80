package cli

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/base/ipmikey"
)

func (a *app) credentialCommand() *cobra.Command {
	r := newResource(noun[api.Credential]{
		app: a, name: "credential", sample: "lab",
		meta:     func(c api.Credential) api.Meta { return c.Meta },
		headings: []string{"USERNAME", "HOSTS", "AGE"},
		cells: func(c api.Credential) []string {
			return []string{c.Spec.Username, strconv.Itoa(c.Status.Hosts), age(c.CreatedAt)}
		},
		describe: func(t *table, c api.Credential) {
			t.field("Username", c.Spec.Username)
			t.field("IPMI key", when(c.Status.HasIPMIKey, "set"))
			t.field("Hosts", strconv.Itoa(c.Status.Hosts)+when(c.Status.Owned, "; it goes with the last of them"))
		},
	}, (*client.Client).Credentials)

	add := &cobra.Command{
		Use:     "add NAME --username USER --password-file FILE",
		Short:   "Store a BMC account for hosts to share",
		Example: "  hostctl credential add lab --username admin --password-file pw",
	}
	set := &cobra.Command{
		Use:     "set NAME...",
		Short:   "Edit credentials",
		Example: "  hostctl credential set lab --password-file -",
	}
	remove := &cobra.Command{Use: "delete NAME...", Short: "Delete credentials", Example: "  hostctl credential delete lab"}
	var spec api.CredentialSpec
	var passwordFile, keyFile string
	for _, cmd := range []*cobra.Command{add, set} {
		cmd.Flags().StringVar(&spec.Username, "username", "", "the `USER` on the BMC")
		cmd.Flags().StringVar(&passwordFile, "password-file", "", "read the password from `FILE`; - is stdin")
		cmd.Flags().StringVar(&keyFile, "ipmi-key-file", "", ipmiKeyUsage)
	}
	var o api.DeleteOptions
	remove.Flags().BoolVar(&o.Force, "force", false, "delete it even if hosts use it")

	return r.group("Store BMC accounts", a.verifyCommand(), a.rotateCommand(),
		r.add(add, func(ctx context.Context, meta api.NewMeta) (_ api.NewCredential, err error) {
			if err = require(add, "username", "password-file"); err == nil {
				spec.Password, err = a.readPassword(ctx, passwordFile)
			}
			if err == nil {
				spec.IPMIKey, err = a.readIPMIKey(ctx, keyFile)
			}
			return api.NewCredential{NewMeta: meta, Spec: spec}, err
		}),
		r.set(set, func(ctx context.Context, patch *client.Patch) (err error) {
			if set.Flags().Changed("password-file") {
				spec.Password, err = a.readPassword(ctx, passwordFile)
			}
			if err == nil {
				spec.IPMIKey, err = a.readIPMIKey(ctx, keyFile)
			}
			e := specEdit{set, patch.Spec}
			e.set("ipmi-key-file", spec.IPMIKey, "ipmiKey")
			e.set("username", spec.Username, "username")
			e.set("password-file", spec.Password, "password")
			return err
		}, nil),
		r.remove(remove, &o, nil))
}

const ipmiKeyUsage = "read IPMI's BMC key (Kg) from `FILE`: text, or 0x and hex digits; 0x00 is no key"

// readIPMIKey returns no key for an empty path.
func (a *app) readIPMIKey(ctx context.Context, path string) (api.Secret, error) {
	if path == "" {
		return "", nil
	}
	return readFile(ctx, a, "ipmi-key-file", path, api.MaxTextLength, func(data []byte) (api.Secret, error) {
		text := strings.TrimRight(strings.TrimPrefix(string(data), byteOrderMark), "\r\n")
		if text == "" || !utf8.ValidString(text) {
			return "", errors.New("it must hold the key as text, or as 0x and hex digits")
		}
		_, err := ipmikey.Parse(text)
		return api.Secret(text), err
	})
}
