package bmc

import (
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/hostd-project/hostd/api"
)

const (
	// restartTime is how long a BMC that was reset is away.
	restartTime      = 200 * time.Millisecond
	maxPasswordBytes = 64
	baseboardManager = managersPath + "/HGX_BMC_0"
	baseboardSystem  = systemsPath + "/HGX_Baseboard_0"
)

var managerResetTypes = []string{"GracefulRestart", "ForceRestart"}

func (b *BMC) addManagers(t tree) {
	p := b.profile
	manager := resource(p.managerPath(), "Manager.v1_5_0", "Manager", object{
		"ManagerType": "BMC", "Model": p.model, "FirmwareVersion": p.firmware, "Status": healthy,
		"Links": object{"ManagerForServers": []object{link(p.systemPath())}, "ManagerForChassis": []object{link(chassisPath)}},
		"Actions": object{"#Manager.Reset": object{
			"target": p.managerPath() + managerResetSuffix, "ResetType@Redfish.AllowableValues": managerResetTypes,
		}},
	})
	if !p.drivesOnSystem {
		manager["VirtualMedia"] = link(p.drivesPath())
	}
	if p.isDell {
		b.addDell(t, manager)
	}
	managers := []object{manager}
	if p.baseboard {
		managers = slices.Insert(managers, 0, resource(baseboardManager, "Manager.v1_5_0", "Baseboard manager", object{
			"ManagerType": "BMC", "Model": "HGX", "FirmwareVersion": "0.9", "Links": object{"ManagerForServers": []object{link(baseboardSystem)}},
		}))
	}
	t.collect(managersPath, "Manager", managers...)
}

func (x exchange) resetManager() {
	var req struct{ ResetType string }
	if !x.parse(&req) {
		return
	}
	if req.ResetType != "" && !slices.Contains(managerResetTypes, req.ResetType) {
		x.refuse(http.StatusBadRequest, "ActionParameterValueNotInList", "That is not a ResetType of this manager.")
		return
	}
	x.restart()
	x.reply(http.StatusNoContent, nil)
}

// restart ends every session, and leaves the machine as it is.
func (b *BMC) restart() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counters.Resets++
	b.sessions, b.backAt = nil, time.Now().Add(restartTime)
}

func (b *BMC) restarting() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Now().Before(b.backAt)
}

func (b *BMC) addAccounts(t tree) {
	p := b.profile
	t.add(resource(path.Dir(accountsPath), "AccountService.v1_5_0", "Account service", object{
		"ServiceEnabled": true, "Accounts": link(accountsPath), "MinPasswordLength": 1, "MaxPasswordLength": maxPasswordBytes,
		"AccountLockoutThreshold": p.lockAfter, "AccountLockoutDuration": int(lockTime.Seconds()),
	}))
	account := func(at, username string) object {
		return resource(at, "ManagerAccount.v1_3_0", "Account", object{
			"UserName": username, "Password": nil, "Enabled": username != "", "RoleId": "Administrator",
		})
	}
	var accounts []object
	if p.accountID != "1" { // an unused slot comes first
		accounts = append(accounts, account(accountsPath+"/1", ""))
	}
	t.collect(accountsPath, "ManagerAccount", append(accounts, account(p.accountPath(), b.Login().Username))...)
}

func (x exchange) patchAccount() {
	var req struct{ Password string }
	if !x.checkETag() || !x.parse(&req) {
		return
	}
	if req.Password == "" || len(req.Password) > maxPasswordBytes {
		x.refuse(http.StatusBadRequest, "PropertyValueFormatError", "The Password is empty or too long.")
		return
	}
	x.SetPassword(api.Secret(req.Password))
	x.mu.Lock()
	x.faults.PasswordChangeRequired = false
	x.mu.Unlock()
	x.reply(http.StatusNoContent, nil)
}

// task is the latest background job. It appears late and vanishes early, as iDRAC's do.
type task struct {
	id, reads int
	state     string
}

func (x exchange) startTask(state string) {
	x.mu.Lock()
	x.task = task{id: x.task.id + 1, state: state}
	at := tasksPath + "/" + strconv.Itoa(x.task.id)
	x.mu.Unlock()
	x.w.Header().Set("Location", at)
	x.reply(http.StatusAccepted, nil)
}

func (x exchange) readTask() {
	x.mu.Lock()
	x.task.reads++
	t := x.task
	x.mu.Unlock()
	if x.r.PathValue("id") != strconv.Itoa(t.id) || x.profile.isDell && t.reads != 2 {
		x.refuse(http.StatusNotFound, "ResourceMissingAtURI", "There is no such task.")
		return
	}
	x.reply(http.StatusOK, resource(x.r.URL.Path, "Task.v1_4_3", "Task", object{"TaskState": t.state}))
}
