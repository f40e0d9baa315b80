package access

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Text is redacted as it is read and not as it is stored, so that what an earlier release stored is covered too.

// siteErrors have messages that name other machines, other tenants' hosts or the daemon's files.
var siteErrors = []api.Code{api.CodeDuplicateMachine, api.CodeWrongMachine, api.CodeRamdiskMissing}

var urlPattern = regexp.MustCompile(`[a-z+]+://\S+`)

// RedactError returns what the caller may see of the error that ends its request.
func (who Caller) RedactError(err error) error {
	if e := api.AsError(err); who.Tenant != "" && publicRefusal(e) != e {
		return publicRefusal(e)
	}
	return err
}

// publicRefusal hides the messages of drivers, which can hold the BMC's address, and those about the site.
func publicRefusal(e *api.Error) *api.Error {
	switch {
	case e == nil:
	case e.FromBMC:
		return withheld(e, "the host's BMC gave ")
	case slices.Contains(siteErrors, e.Code):
		return withheld(e, "hostd stopped with ")
	}
	return e
}

// PublicError is publicRefusal for the error of some work, which can also say where a shared image is kept.
func (who Caller) PublicError(e *api.Error) *api.Error {
	if who.Tenant == "" {
		return e
	}
	if e = publicRefusal(e); e != nil && who.hasForeignURL(e.Message) {
		return withheld(e, "fetching the image gave ")
	}
	return e
}

func withheld(e *api.Error, start string) *api.Error {
	return &api.Error{Code: e.Code, FromBMC: e.FromBMC, Message: start + string(e.Code) + "; an administrator can see the details"}
}

func (who Caller) publicFailure(f *api.Failure) *api.Failure {
	if f == nil {
		return nil
	}
	public := *f
	public.Error, public.Undo = *who.PublicError(&f.Error), who.PublicError(f.Undo)
	return &public
}

// publicDeployment hides where a shared image's checksum file is kept.
func (who Caller) publicDeployment(d *api.Deployment) *api.Deployment {
	if d == nil || urlPattern.MatchString(d.Image) || !who.hasForeignURL(d.Checksum) {
		return d
	}
	public := *d
	public.Checksum = ""
	return &public
}

// hasForeignURL reports whether text has a URL that a tenant could not have given itself.
func (who Caller) hasForeignURL(text string) bool {
	return slices.ContainsFunc(urlPattern.FindAllString(text, -1), func(found string) bool {
		return !slices.ContainsFunc(who.imagePlaces, func(place *url.URL) bool {
			rest, ok := strings.CutPrefix(found, strings.TrimSuffix(place.String(), "/"))
			return ok && (rest == "" || strings.ContainsAny(rest[:1], "/:@"))
		})
	})
}

var byToken = regexp.MustCompile(` \(by token:([^ ]+)\)$`)

// withoutForeignToken leaves who asked in an event's message only if that was one of the tenant's own tokens.
// A token that was made after the event only shares the name.
func (who Caller) withoutForeignToken(message string, at time.Time) string {
	match := byToken.FindStringSubmatch(message)
	if match == nil {
		return message
	}
	if t, err := who.token(api.Ref{Name: match[1]}); err == nil && t.Spec.Tenant == who.Tenant && !t.CreatedAt.After(at) {
		return message
	}
	return strings.TrimSuffix(message, match[0])
}
