package api

// Credential is a BMC account. Its password is stored sealed and never returned.
type Credential struct {
	Meta
	Spec   CredentialSpec   `json:"spec"`
	Status CredentialStatus `json:"status"`
}

// NewCredential is a request to store a BMC account.
type NewCredential struct {
	NewMeta
	Spec CredentialSpec `json:"spec"`
}

// CredentialSpec is the account.
type CredentialSpec struct {
	Username string `json:"username"`
	Password Secret `json:"password,omitempty" writeOnly:"true"`
	IPMIKey  Secret `json:"ipmiKey,omitempty" writeOnly:"true" doc:"The BMC key (Kg): up to 20 bytes of text, or 0x and hex digits. 0x00 removes it."`
}

// CredentialStatus says who uses a credential.
type CredentialStatus struct {
	HasIPMIKey bool `json:"hasIPMIKey,omitempty"`
	Hosts      int  `json:"hosts"`
	Owned      bool `json:"owned,omitempty" doc:"It was made with a host, and goes with the last host that uses it."`
}
