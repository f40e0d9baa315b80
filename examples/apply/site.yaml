# One of each resource, in any order. Try it with: hostctl apply -f site.yaml --dry-run
kind: Host
name: gpu1
labels:
  rack: r2
  firmware: 1.10
spec:
  bmc:
    address: redfish-virtualmedia://192.0.2.21
    credential: lab
  mac: 52:54:00:ab:00:21
  allowReboot: true
  rootDisk:
    minSizeGiB: 400
---
kind: Credential
name: lab
spec:
  username: admin
  password: 0123
---
kind: Image
name: debian
spec:
  # hostd fetches this as soon as it is applied.
  url: http://127.0.0.1:8000/debian.qcow2
  checksum: http://127.0.0.1:8000/SHA256SUMS
  tenants: [acme]
---
kind: Pool
name: gpus
spec:
  selector: rack=r2
  tenants:
    acme:
      quota: 2
---
kind: Tenant
name: acme
---
kind: Namespace
tenant: acme
name: research
---
kind: Claim
tenant: acme
namespace: research
name: trainer
spec:
  pool: gpus
  image: debian
firstBoot:
  userData: |
    #cloud-config
    packages: [tmux]
