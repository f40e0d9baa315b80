package bmc

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// repairs has what each of rules.Repairs does on the BMC.
var repairs = map[api.Verb]func(context.Context, Conn, *record.Repair) error{
	api.VerbResetBMC: func(ctx context.Context, c Conn, _ *record.Repair) error {
		return Use(ctx, c, func(ctx context.Context, m drivers.Resetter) error { return m.ResetBMC(ctx) })
	},
	api.VerbVerifyLogin:     func(ctx context.Context, c Conn, _ *record.Repair) error { return Use(ctx, c, checkLogin) },
	api.VerbChangePassword:  changePassword,
	api.VerbReplaceHardware: replaceHardware,
}

// Repair makes one try at a repair.
func (c Conn) Repair(ctx context.Context, repair *record.Repair) error {
	run := repairs[repair.Verb]
	if run == nil {
		return api.Errorf(api.CodeUnsupported, "this hostd does not know the repair %q, so nothing was done", repair.Verb)
	}
	return run(ctx, c, repair)
}

func checkLogin(ctx context.Context, m drivers.Machine) error {
	if checker, ok := m.(drivers.LoginChecker); ok {
		return checker.CheckLogin(ctx)
	}
	_, err := m.Identify(ctx)
	return err
}

func replaceHardware(ctx context.Context, c Conn, _ *record.Repair) error {
	c.mu.Lock()
	c.replaceHandle(nil) // the open handle may be pinned to the old board's certificate
	c.mu.Unlock()
	_, err := c.Identify(ctx)
	return err
}

func changePassword(ctx context.Context, c Conn, repair *record.Repair) error {
	next, err := c.pool.DB.Snapshot().Login(repair.Credential)
	if err != nil {
		return err
	}
	err = Use(ctx, c, func(ctx context.Context, m drivers.PasswordChanger) error {
		return m.ChangePassword(ctx, next.Password)
	})
	// An earlier try may have worked, and then the old password is rejected.
	if err == nil || api.HasCode(err, api.CodeCredentialsRejected) {
		c.credential = repair.Credential
		// A refusal of this login is no proof that the change was refused, nor that the password is wrong.
		if err = Use(ctx, c, checkLogin); err != nil && rules.Declined(api.AsError(err)) {
			err = &api.Error{Code: api.CodeBMCBusy, Message: api.AsError(err).Message, FromBMC: true}
		}
	}
	if failure := api.AsError(err); failure != nil && !rules.Declined(failure) {
		if kept := c.pool.DB.State().Credential(repair.Credential); kept != nil {
			failure.Message += "; the BMC may have either password, and credential " + kept.Name + " holds the new one"
		}
		return failure
	}
	return err
}
