package hostname

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

var (
	placeholder = regexp.MustCompile(`\{[^{}]*\}`)
	ofHost      = regexp.MustCompile(`\{(host|serial)\}`)
	distinct    = regexp.MustCompile(`\{(name|number|host|serial)\}`)
	notInName   = regexp.MustCompile(`[^a-z0-9.]+`)
)

// Default is the name of a host or a claim. Those may hold an underscore, which DNS names may not.
func Default(target api.Ref) string { return strings.ReplaceAll(target.Name, "_", "-") }

// Expand fills a template in for a host, and for the claim that holds it, which can be nil.
func Expand(template string, h *record.Host, c *record.Claim) (string, error) {
	name, err := fill(template, h, c)
	return name, cmp.Or(err, validate.FirstBoot(api.FirstBoot{Hostname: name}))
}

// ForClaim fills a template in for a new claim. If that needs its host, later is what is
// left for OnHost, and name is the default. Each claim of a batch gets a name of its own.
func ForClaim(template string, c *record.Claim) (name, later string, err error) {
	if name, err = fill(template, nil, c); err != nil || name == "" {
		return "", "", err
	}
	if ofHost.MatchString(name) {
		return Default(c.Ref), name, validate.FirstBoot(api.FirstBoot{Hostname: ofHost.ReplaceAllString(name, "x")})
	}
	if c.Batch != "" && !distinct.MatchString(template) {
		first, _, _ := strings.Cut(name, ".")
		name = first + "-" + number(c) + name[len(first):]
	}
	return name, "", nil
}

// OnHost returns a claim's deployment with the name that it has on a host. It is too late
// to refuse the claim, so after an error the deployment has the default name.
func OnHost(d *record.Deployment, h *record.Host, c *record.Claim) (_ *record.Deployment, err error) {
	if d.HostnameTemplate == "" || d.Hostname == "" {
		return d, nil
	}
	d = record.Edit(d)
	if d.Hostname, err = Expand(d.HostnameTemplate, h, c); err != nil {
		d.Hostname = Default(c.Ref)
	}
	return d, err
}

func number(c *record.Claim) string { return strings.TrimPrefix(c.Name, c.Batch+"-") }

// fill leaves the host's placeholders in if there is no host.
func fill(template string, h *record.Host, c *record.Claim) (name string, err error) {
	if err := validate.ShortText("the host name", template); err != nil {
		return "", err
	}
	name = placeholder.ReplaceAllStringFunc(template, func(found string) string {
		if h == nil && ofHost.MatchString(found) {
			return found
		}
		text, missing := value(found[1:len(found)-1], h, c)
		text = strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-.")
		if text == "" && err == nil {
			err = api.Errorf(api.CodeInvalid, "the host name has %.80s, but %s", found, missing)
		}
		return text
	})
	return name, err
}

// value returns what a placeholder stands for, and why that would be empty.
func value(word string, h *record.Host, c *record.Claim) (text, missing string) {
	noun, target := "claim", api.Meta{}
	if c != nil {
		target = c.Meta
	} else {
		noun, target = "host", h.Meta
	}
	switch key, isLabel := strings.CutPrefix(word, "label."); {
	case isLabel:
		return target.Labels[key], fmt.Sprintf("%s %q has no value for that label", noun, target.Name)
	case word == "name":
		return target.Name, ""
	case word == "host":
		return h.Name, ""
	case word == "serial":
		return strings.ReplaceAll(cmp.Or(h.KnownHardware().Serial, h.Identity.Serial), ".", "-"), "the host's serial number is not known"
	case word != "number":
		return "", "the placeholders are {name}, {host}, {serial}, {label.KEY} and {number}"
	case c == nil || c.Batch == "":
		return "", "only the claims of a batch have a number"
	}
	return number(c), ""
}
