<?xml version="1.0" encoding="UTF-8"?>
<configuration xmlns="urn:activemq">
  <core xmlns="urn:activemq:core">
    <name>test</name>
    <journal-type>NIO</journal-type>
    <jmx-management-enabled>false</jmx-management-enabled>
    <critical-analyzer>false</critical-analyzer>
    <!-- By default producers are blocked on a disk that is 90% full, however much room that leaves. -->
    <max-disk-usage>-1</max-disk-usage>

    <acceptors>
      <acceptor name="amqp">tcp://127.0.0.1:${amqp.port}?protocols=AMQP</acceptor>
      <acceptor name="tls">tcp://127.0.0.1:${tls.port}?protocols=AMQP;sslEnabled=true;keyStorePath=tls/server.p12;keyStorePassword=${javax.net.ssl.keyStorePassword}</acceptor>
    </acceptors>

    <security-settings>
      <security-setting match="#">
        <permission type="createAddress" roles="everyone,requester,worker"/>
        <permission type="deleteAddress" roles="everyone"/>
        <permission type="createDurableQueue" roles="everyone"/>
        <permission type="deleteDurableQueue" roles="everyone"/>
        <permission type="createNonDurableQueue" roles="everyone,requester"/>
        <permission type="deleteNonDurableQueue" roles="everyone"/>
        <permission type="send" roles="everyone,requester,worker"/>
        <permission type="consume" roles="everyone,requester,worker"/>
        <permission type="browse" roles="everyone"/>
        <permission type="manage" roles="everyone"/>
      </security-setting>
    </security-settings>

    <!-- Routing types are left as shipped: a link's "queue" or "topic" capability chooses anycast or multicast. -->
    <address-settings>
      <address-setting match="#">
        <dead-letter-address>DLQ</dead-letter-address>
        <auto-create-addresses>true</auto-create-addresses>
        <auto-create-queues>true</auto-create-queues>
        <auto-delete-addresses>false</auto-delete-addresses>
        <auto-delete-queues>false</auto-delete-queues>
      </address-setting>
      <address-setting match="fixed.#">
        <auto-create-addresses>false</auto-create-addresses>
        <auto-create-queues>false</auto-create-queues>
      </address-setting>
    </address-settings>

    <addresses>
      <address name="DLQ">
        <anycast><queue name="DLQ"/></anycast>
      </address>
    </addresses>
  </core>
</configuration>
