package readiness

import (
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// retryPause is fixed in cloud-init's phone_home module.
const retryPause = 3 * time.Second

// VendorData is the cloud-config that has cloud-init phone home. The module runs after the user's
// scripts, so its tries hold up only the end of the boot.
func VendorData(url string) []byte {
	return fmt.Appendf(nil, `#cloud-config
phone_home:
  url: %q
  post: [pub_key_ed25519, pub_key_ecdsa, pub_key_rsa, instance_id]
  tries: %d
`, url, api.PhoneHomePatience/retryPause+1)
}

// MayPhoneHome reports whether a deployment's OS is the one on the host's disk, and was told to phone home. The host can be nil.
func MayPhoneHome(h *record.Host, deployment string) bool {
	if h == nil {
		return false
	}
	var d *record.Deployment
	switch task := h.Life.Task; {
	case h.Life.State == api.StateProvisioned, task.From == api.StateProvisioned && !task.Touched: // a rebuild can still be aborted
		d = h.Running
	case task.Step == statemachine.StepDeploy, h.Pending.ID() == h.Running.ID() && task.Step != statemachine.StepWriteImage:
		d = h.Pending
	}
	return d != nil && d.ID() == deployment && d.Startup.Ready == api.ReadyPhoneHome
}
