package biosname

import "testing"

func TestIsSecret(t *testing.T) {
	for name, want := range map[string]bool{
		"SetupPassword": true, "SHA256SetupPasswordSalt": true, "AdministratorPassword_0117": true, "IscsiDev1Con1ChapSecret": true, "admin_pwd": true,
		"PasswordStatus": false, "PasswordCheck_0119": false, "MinimumPasswordLength": false, "SecureBoot": false, "PciePassthrough": false,
		"HashSalt": true, "BootOptionsAltOrder": false, "BootmanagerPassword": false,
	} {
		if IsSecret(name) != want {
			t.Errorf("IsSecret(%q) is not %t", name, want)
		}
	}
}
