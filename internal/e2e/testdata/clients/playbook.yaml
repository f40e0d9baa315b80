# The test picks one play at a time by its tag, and gives the variables.

- name: Create, manage, provide and inspect a node
  tags: enrol
  hosts: localhost
  gather_facts: false
  tasks:
    - openstack.cloud.baremetal_node:
        cloud: hostd
        name: "{{ node_name }}"
        driver: redfish
        boot_interface: redfish-virtual-media
        driver_info: "{{ driver_info }}"
        nics: [{mac: "{{ mac }}"}]
    - openstack.cloud.baremetal_inspect:
        cloud: hostd
        name: "{{ node_name }}"

- name: Deploy it
  tags: deploy
  hosts: localhost
  gather_facts: false
  tasks:
    - openstack.cloud.baremetal_node_action:
        cloud: hostd
        name: "{{ node_name }}"
        instance_info: "{{ instance_info }}"
        config_drive: "{{ config_drive }}"

- name: Undeploy and delete it
  tags: retire
  hosts: localhost
  gather_facts: false
  tasks:
    - openstack.cloud.baremetal_node_info:
        cloud: hostd
        name: "{{ node_name }}"
      register: found
    # This module asks for an undeploy in any state, and Ironic refuses one of a node that is available.
    - openstack.cloud.baremetal_node_action:
        cloud: hostd
        name: "{{ node_name }}"
        state: absent
      when: found.nodes | selectattr('provision_state', '==', 'active') | length > 0
    - openstack.cloud.baremetal_node:
        cloud: hostd
        name: "{{ node_name }}"
        driver_info: {}
        nics: [{mac: "{{ mac }}"}]
        state: absent
