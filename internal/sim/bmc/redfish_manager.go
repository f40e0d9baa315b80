package bmc

import (
	"net/http"
	"path"
	"slices"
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
	b.describeManagerConsole(manager)
	managers := []object{manager}
	if p.baseboard {
		managers = slices.Insert(managers, 0, resource(baseboardManager, "Manager.v1_5_0", "Baseboard manager", object{
			"ManagerType": "BMC", "Model": "HGX", "FirmwareVersion": "0.9", "Links": object{"ManagerForServers": []object{link(baseboardSystem)}},
		}))
	}
	t.collect(managersPath, "Manager", managers...)
}

// resetManager restarts the BMC, which ends every session and leaves the machine as it is.
func (x exchange) resetManager(req struct{ ResetType string }) answer {
	if req.ResetType != "" && !slices.Contains(managerResetTypes, req.ResetType) {
		return refusal{http.StatusBadRequest, "ActionParameterValueNotInList", "That is not a ResetType of this manager."}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.counters.Resets++
	x.spoilFlash()
	x.sessions, x.backAt = nil, time.Now().Add(restartTime)
	return noContent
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

func (x exchange) patchAccount(req struct{ Password string }) answer {
	if req.Password == "" || len(req.Password) > maxPasswordBytes {
		return refusal{http.StatusBadRequest, "PropertyValueFormatError", "The Password is empty or too long."}
	}
	x.SetPassword(api.Secret(req.Password))
	x.mu.Lock()
	x.faults.PasswordChangeRequired = false
	x.mu.Unlock()
	return noContent
}
