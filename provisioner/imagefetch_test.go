package provisioner_test

import (
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

func TestUnreachableImageIsGivenUpOnAndStaysUsable(t *testing.T) {
	onSite(t, func(s *site) {
		ref := red.Ref("far")
		s.addImage(ref, imageURL)
		after := func(d time.Duration, state api.ImageState) {
			s.pass(d)
			status := must(s.Images().Get(ref))(s).Status
			want(s, "the state", status.State, state)
			want(s, "the error", status.Error.Code, api.CodeImageUnreachable)
		}
		after(50*time.Minute, api.ImageFetching)
		after(20*time.Minute, api.ImageFailed)
		s.restart()
		after(0, api.ImageFailed)
		machine := s.stock(1)[0]
		s.addClaim(red.Ref("web"), api.ClaimSpec{Image: "far"})
		want(s, "the image that a backend was given", machine.os().ImageURL, imageURL)
		must(s.RetryImage(s.t.Context(), confined, ref))(s)
		after(time.Minute, api.ImageFetching)
	})
}
