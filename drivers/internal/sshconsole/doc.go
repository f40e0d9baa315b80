// Package sshconsole reaches a serial console by SSH to a BMC.
//
// It sends the password once for each call, and only after the host key has been
// accepted. Where the console is a command of the BMC's own command line, what that
// prints before the command is not shown, and the session ends when its prompt is back.
package sshconsole
