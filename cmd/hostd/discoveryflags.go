package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
)

func discoveryFlags(flags *pflag.FlagSet, d *provisioner.Discovery) {
	flags.BoolVar(&d.Enabled, "discovery", false, "boot the agent on unknown machines, and list them as discovered hosts")
	flags.Func("discovery-namespace", "the `[TENANT/]NAMESPACE` of discovered hosts (default default/default)", func(text string) error {
		tenant, namespace, ok := strings.Cut(text, "/")
		if !ok {
			tenant, namespace = api.Default, text
		}
		d.Scope = api.Scope{Tenant: tenant, Namespace: namespace}
		return cmp.Or(api.ValidateName(tenant), api.ValidateName(namespace))
	})
	flags.IntVar(&d.MaxHosts, "discovery-max-hosts", 1000, "how many discovered hosts may wait to be registered")
	flags.IntVar(&d.MaxBoots, "discovery-max-boots", 100, "how many unknown machines may be booting the agent at once")
}

func checkDiscovery(o *options) error {
	switch d := o.server.Provisioner.Discovery; {
	case d.MaxHosts < 1 || d.MaxBoots < 1:
		return errors.New("--discovery-max-hosts and --discovery-max-boots must be at least 1")
	case d.Enabled && (o.server.Boot.Listen == "" || o.server.Agent.Listen == ""):
		return errors.New("--discovery needs --boot-listen and --agent-listen")
	}
	return nil
}
