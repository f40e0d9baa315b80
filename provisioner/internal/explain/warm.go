package explain

import (
	"time"

	"github.com/hostd-project/hostd/api"
)

// addWarmth says what a warm pool has to do with the host.
func (a *account) addWarmth() {
	switch warm := a.Life.Warm; a.Host.Status.Warm {
	case api.Warm:
		a.detail("It is warm: a pool keeps its agent up, so a claim need not wait for a boot.")
	case api.Warming:
		a.detail("It is being warmed for a pool, which changes no disk. A claim or any request can take it meanwhile.")
	case api.WarmSuspended:
		switch {
		case warm.Error == nil:
			a.detail("No pool warms it, because someone has changed its power or its next boot, or aborted its work.")
		case warm.Until.IsZero():
			a.detail("No pool warms it, because that has failed %d times in a row.", warm.Failures)
		default:
			a.detail("Keeping it warm has failed, so no pool warms it before %s.", warm.Until.Format(time.RFC3339))
		}
		a.try("Let its pool warm it again", "retry", "")
	}
}
