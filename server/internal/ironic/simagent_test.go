package ironic

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner"
)

// agentFiles are what a daemon needs in order to deploy through the agent.
type agentFiles struct {
	ramdisks, checksum string
	image              []byte
}

func makeAgentFiles(t *testing.T) agentFiles {
	dir := t.TempDir()
	path := filepath.Join(dir, "image")
	expect.NoError(t, cmp.Or(sim.BuildRamdisk(filepath.Join(dir, "default")), sim.SampleImage(path, sim.MinSampleBytes)))
	image, err := os.ReadFile(path)
	expect.NoError(t, err)
	return agentFiles{dir, fmt.Sprintf("%x", sha256.Sum256(image)), image}
}

// useAgents makes the models leave their long jobs to an agent, as real machines do. It takes effect at the next start.
func (r *rig) useAgents(files agentFiles) {
	r.agents = true
	r.cfg.RamdiskDir, r.cfg.BootURL, r.cfg.AgentURL = files.ramdisks, "http://boot.invalid", "https://agents.invalid"
	r.cfg.Images.Dial = func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			_, _ = server.Read(make([]byte, 4096))
			answer := http.Response{
				StatusCode: http.StatusOK, ProtoMajor: 1, ProtoMinor: 1, Close: true, ContentLength: int64(len(files.image)), Body: io.NopCloser(bytes.NewReader(files.image)),
			}
			_ = answer.Write(server)
		}()
		return client, nil
	}
}

func (h *modelHandle) InsertMedia(_ context.Context, url string) error {
	return h.reach(func(m *model) error { m.media = url; return nil })
}

func (h *modelHandle) EjectMedia(ctx context.Context) error { return h.InsertMedia(ctx, "") }

// switchTo starts the agent with the power if its ISO is in the drive, and stops it with the power.
func (m *model) switchTo(power api.Power) {
	if power == m.power {
		return
	}
	if m.power = power; m.stopAgent != nil {
		m.stopAgent()
	}
	if power == api.PowerOn && m.media != "" {
		ctx, stop := context.WithCancel(m.rig.t.Context())
		m.stopAgent = stop
		go m.runAgent(ctx, m.media)
	}
}

// runAgent asks for jobs until its boot is over. A job that is replaced does not get to its end.
func (m *model) runAgent(ctx context.Context, iso string) {
	var config agentapi.BootConfig
	var job *agentapi.Job
	poll := agentapi.Poll{Version: agentapi.Version}
	ask := func(b provisioner.Boots) (agentapi.Orders, error) {
		if parts := strings.Split(iso, "/"); config.Token == "" {
			files, err := b.Files(ctx, parts[len(parts)-3], parts[len(parts)-2])
			if err != nil {
				return agentapi.Orders{}, err
			}
			_, _ = files.Ramdisk.Close(), json.Unmarshal(files.Config, &config)
		}
		agent, err := b.Agent(ctx, config.Token, "key")
		if err != nil {
			return agentapi.Orders{}, err
		}
		held, cancel := context.WithTimeout(ctx, jobTime/4)
		defer cancel()
		orders, _ := agent.Next(held, poll)
		return orders, nil
	}
	for ends := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		m.rig.mu.Lock()
		boots := m.rig.p.Boots()
		m.rig.mu.Unlock()
		orders, err := ask(boots)
		if ctx.Err() != nil || (err != nil && !api.HasCode(err, api.CodeUnavailable)) {
			return
		}
		m.rig.mu.Lock()
		if orders.Job != nil && orders.Job.ID != poll.Job {
			job, poll.Job, poll.Result, ends = orders.Job, orders.Job.ID, nil, time.Now()
			if c := agentCalls[job.Kind]; c != "" {
				ends = ends.Add(jobTime / 2)
				m.begin(c)
			}
		}
		if job != nil && job.Kind != agentapi.JobIdle && poll.Result == nil && !time.Now().Before(ends) {
			poll.Result = m.endAgentsJob(job)
		}
		m.rig.mu.Unlock()
	}
}

var agentCalls = map[agentapi.JobKind]bmcCall{
	agentapi.JobInspect: callInspect, agentapi.JobWrite: callWrite, agentapi.JobWriteAhead: callWrite, agentapi.JobWipe: callWipe,
}

func (m *model) endAgentsJob(job *agentapi.Job) *agentapi.Result {
	result := &agentapi.Result{Inventory: m.inventory()}
	switch disk := result.Inventory.Disks[0]; {
	case agentCalls[job.Kind] != "" && m.fail[agentCalls[job.Kind]] != "":
		result.Error = api.Errorf(api.CodeDiskFailed, "the model's disk failed")
	case job.Kind == agentapi.JobWipe:
		method := map[api.CleaningMode]api.WipeMethod{api.CleanMetadata: api.WipeMetadata, api.CleanFull: api.WipeOverwrite}[job.Cleaning]
		m.disk, result.Wiped = noData, []agentapi.WipedDisk{{Disk: disk, Method: method}}
	case job.Kind != agentapi.JobInspect:
		result.RootDisk = &disk
	}
	return result
}
