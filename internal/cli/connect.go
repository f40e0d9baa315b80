package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

// The environment variables. A flag goes before its variable.
const (
	envContext     = "HOSTCTL_CONTEXT"
	envServer      = "HOSTCTL_SERVER"
	envToken       = "HOSTCTL_TOKEN"      //nolint:gosec // the variable's name
	envTokenFile   = "HOSTCTL_TOKEN_FILE" //nolint:gosec // the variable's name
	envCACert      = "HOSTCTL_CA_CERT"
	envFingerprint = "HOSTCTL_SERVER_FINGERPRINT"
	envTenant      = "HOSTCTL_TENANT"
	envNamespace   = "HOSTCTL_NAMESPACE"
)

func (a *app) registerConnection(root *cobra.Command) {
	f := root.PersistentFlags()
	f.String("context", "", "use the saved context `NAME` (default $"+envContext+", or the one in use if no server is named)")
	f.String("server", "", "the daemon's `URL` (default $"+envServer+", or "+client.DefaultServer+")")
	f.String("token-file", "", "for https: read the token from `FILE` (default $"+envTokenFile+", or the token in $"+envToken+")")
	f.String("ca-cert", "", "for https: trust the PEM certificates in `FILE` (default $"+envCACert+")")
	f.String("server-fingerprint", "", "for https: accept only the certificate with this `sha256:HEX` (default $"+envFingerprint+")")
	f.String("tenant", "", "the tenant's `NAME` (default $"+envTenant+", or the token's, or default)")
	f.StringP("namespace", "n", "", "the namespace's `NAME` (default $"+envNamespace+", or default)")
	f.BoolVarP(&a.all, "all-namespaces", "A", false, "every namespace: of the tenant if one is named, else of every tenant")
}

// setting returns a flag's value, or else a variable's.
func setting(cmd *cobra.Command, flag, variable string) string {
	return cmp.Or(cmd.Flags().Lookup(flag).Value.String(), os.Getenv(variable))
}

// online makes the RunE of a command that talks to the daemon.
func (a *app) online(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		for _, name := range append([]string{"context", "tenant", "namespace"}, siteFlags...) {
			// An empty value is most likely an unset shell variable, and the default could be another site or tenant.
			if f := cmd.Flags().Lookup(name); f.Changed && f.Value.String() == "" {
				return usageErrorf("--%s is empty", name)
			}
		}
		if a.site, err = chooseContext(cmd); err != nil {
			return err
		}
		if err := a.chooseScope(cmd); err != nil {
			return err
		}
		if err := a.connect(cmd); err != nil {
			return err
		}
		a.cmd = cmd
		return run(cmd.Context(), args)
	}
}

func (a *app) chooseScope(cmd *cobra.Command) error {
	a.usual = api.Scope{
		Tenant:    cmp.Or(os.Getenv(envTenant), a.site.Tenant, api.Default),
		Namespace: cmp.Or(os.Getenv(envNamespace), a.site.Namespace, api.Default),
	}
	a.namedTenant = cmp.Or(setting(cmd, "tenant", envTenant), a.site.Tenant)
	a.scope = api.Scope{
		Tenant:    cmp.Or(a.namedTenant, api.Default),
		Namespace: cmp.Or(setting(cmd, "namespace", envNamespace), a.usual.Namespace),
	}
	if err := api.ValidateName(a.scope.Tenant); err != nil {
		return usageErrorf("--tenant or $%s: %w", envTenant, err)
	}
	if err := api.ValidateName(a.scope.Namespace); err != nil {
		return usageErrorf("--namespace or $%s: %w", envNamespace, err)
	}
	if a.all {
		if cmd.Flags().Changed("namespace") {
			return usageErrorf("give -n or -A, not both")
		}
		a.scope = api.Scope{Tenant: a.namedTenant}
	}
	return nil
}

func (a *app) connect(cmd *cobra.Command) (err error) {
	config := client.Config{Server: a.siteSetting(cmd, "server", envServer)}
	remote := strings.HasPrefix(strings.ToLower(config.Server), "https://")
	if remote {
		if err := a.loadTrust(cmd, &config); err != nil {
			return err
		}
	}
	if a.client, err = client.New(config); err != nil {
		return usageError{err}
	}
	if !remote {
		// On the socket the command would have the administrator's rights, and not the token's.
		if cmd.Flags().Changed("token-file") {
			return usageErrorf("the Unix socket takes no token; --token-file needs --server https://HOST:PORT")
		}
		return nil
	}
	who, err := a.client.WhoAmI(cmd.Context())
	switch {
	case api.HasCode(err, api.CodeCertificateInvalid):
		return fmt.Errorf("%w\nPass --ca-cert FILE, or --server-fingerprint if that is the one that hostd logs when it starts. "+
			"It keeps a self-made certificate as api-cert.pem in its data directory", err)
	case api.HasCode(err, api.CodeUnauthenticated) && config.Token == "":
		return fmt.Errorf("%w\nPass it with --token-file FILE, or in $%s", err, envToken)
	}
	a.scope.Tenant = cmp.Or(a.namedTenant, who.Tenant, a.scope.Tenant)
	return err
}

// loadTrust reads the client's token, and the CA and fingerprint that the daemon's certificate is checked against.
func (a *app) loadTrust(cmd *cobra.Command, config *client.Config) (err error) {
	ctx := cmd.Context()
	config.Fingerprint = a.siteSetting(cmd, "server-fingerprint", envFingerprint)
	if path := a.siteSetting(cmd, "ca-cert", envCACert); path != "" {
		if config.CACert, err = readFile(ctx, a, "ca-cert", path, api.MaxCACertBytes, parseCertificates); err != nil {
			return err
		}
	}
	if path := a.siteSetting(cmd, "token-file", envTokenFile); path != "" {
		config.Token, err = readFile(ctx, a, "token-file", path, api.MaxTextLength, parseToken)
	} else if text := os.Getenv(envToken); text != "" && a.site.Name == "" {
		if config.Token, err = parseToken([]byte(text)); err != nil {
			err = usageErrorf("$%s: %w", envToken, err)
		}
	}
	return err
}

// parseToken's errors quote nothing, since the text is a secret.
func parseToken(data []byte) (api.Secret, error) {
	token := strings.TrimSpace(strings.TrimPrefix(string(data), byteOrderMark))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("it must hold the token alone, as 'hostctl token create' printed it")
	}
	return api.Secret(token), nil
}
