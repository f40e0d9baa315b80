package provisioner

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

// rejectionRecord is a login that a BMC has refused. BMCs lock accounts, so it
// is not tried again, by any host and across restarts, until someone says so.
type rejectionRecord struct {
	Endpoint string `json:"endpoint"`
	// Login is a keyed hash of the username and password.
	Login string    `json:"login"`
	Error api.Error `json:"error"`
}

func rejectionPrefix(endpoint string) string { return string(rejections) + endpoint + "\x00" }

func (r *rejectionRecord) key() string         { return rejectionPrefix(r.Endpoint) + r.Login }
func (r *rejectionRecord) indexKeys() []string { return nil }

func (p *Provisioner) rejectionOf(o opening) *rejectionRecord {
	return &rejectionRecord{Endpoint: o.endpoint, Login: p.digest("login", o.login.Username, o.login.Password.Reveal())}
}

// storedRejection returns nil if the login may be tried. Every call asks, so it hashes the login only if it must.
func (p *Provisioner) storedRejection(s *state, o opening) *rejectionRecord {
	if s.count(rejectionPrefix(o.endpoint)) == 0 {
		return nil
	}
	return get[*rejectionRecord](s, p.rejectionOf(o).key())
}

func (p *Provisioner) rememberRejection(uid string, o opening, cause *api.Error) {
	rejection := p.rejectionOf(o)
	rejection.Error = *cause
	err := p.update(p.ctx, func(tx *txn) error {
		// If the last host has left the BMC meanwhile, nothing would ever remove the record.
		if tx.host(uid) != nil && tx.anyIndex(byEndpoint(o.endpoint)) {
			tx.put(rejection)
		}
		return nil
	})
	if err != nil {
		p.log.Error("cannot store that a BMC rejected a login", "bmc", o.endpoint, "error", err)
	}
}

// checkStillRejected keeps a host from stopping for a password that was changed
// while the BMC was refusing it.
func (tx *txn) checkStillRejected(h *hostRecord) error {
	if o, err := tx.p.opening(tx.state, h); err == nil && get[record](tx.state, tx.p.rejectionOf(o).key()) == nil {
		return api.Errorf(api.CodeUnavailable, "the BMC rejected a login that has since been changed")
	}
	return nil
}

func (tx *txn) forgetRejections(endpoint string) {
	for _, r := range slices.Collect(scan[record](tx.state, rejectionPrefix(endpoint))) {
		tx.remove(r)
	}
}
