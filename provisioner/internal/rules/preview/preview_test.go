package preview

import (
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func TestAnAdoptionWarnsOfAnAgentThatIsUp(t *testing.T) {
	h := &record.Host{}
	for _, h.Life.Awake = range []bool{false, true} {
		if text := summary(api.Action{Verb: api.VerbAdopt}, h, h); strings.Contains(text, "in the agent") != h.Life.Awake {
			t.Errorf("with the agent up %v: %s", h.Life.Awake, text)
		}
	}
}
