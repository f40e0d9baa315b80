package ironic

import (
	"net/http"
	"testing"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestANodeGoesRoundItsLifecycle(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.add("n")
		r.move("n", verbManage, manageable)
		r.move("n", verbInspect, manageable)
		r.move("n", verbProvide, available)
		expect.Equal(t, "the disk", m.disk, strangersData)
		r.move("n", verbDeploy, active)
		expect.Equal(t, "the image", m.deployed.ImageURL, modelImage)
		r.restart()
		r.restore(r.backup())
		r.move("n", verbUndeploy, available)
		expect.Equal(t, "the disk", m.disk, noData)
		r.must(http.StatusNoContent, "DELETE", "/nodes/n", "")
		r.must(http.StatusNotFound, "GET", "/nodes/n", "")
	})
}
