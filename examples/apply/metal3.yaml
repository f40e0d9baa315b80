apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: worker-0
  namespace: metal3
  labels:
    rack: r3
spec:
  bmc:
    address: 192.0.2.31
    credentialsName: rack3-bmc
  bootMACAddress: 52:54:00:ab:00:31
  bootMode: legacy
  rootDeviceHints:
    deviceName: /dev/sda
---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
  name: worker-1
  namespace: metal3
spec:
  online: true
  bmc:
    address: idrac-virtualmedia://192.0.2.32/redfish/v1/Systems/System.Embedded.1
    credentialsName: rack3-bmc
  bootMode: UEFISecureBoot
  automatedCleaningMode: disabled
  image:
    url: http://127.0.0.1:8000/node.qcow2
    checksum: http://127.0.0.1:8000/node.qcow2.sha256sum
---
apiVersion: v1
kind: Secret
metadata:
  name: rack3-bmc
  namespace: metal3
type: Opaque
data:
  username: YWRtaW4K
  password: MDEyMwo=
