<?xml version="1.0" encoding="UTF-8"?>
<!--
  ActiveMQ Classic with mirrored queues: what is sent to TEST.QUEUE also appears on MIR.COPY.MIRROR.TEST.QUEUE.
  Start it with "node scripts/brokers.js start activemq-mirror", or copy <destinationInterceptors> and
  <destinations> into your own conf/activemq.xml. It asks for no login, so it listens on loopback only.
-->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
                           http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <bean class="org.springframework.context.support.PropertySourcesPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="mirror" dataDirectory="data" useJmx="false">
    <destinationInterceptors>
      <!-- Each message sent to queue Q is copied to topic MIRROR.Q ... -->
      <mirroredQueue prefix="MIRROR." postfix="" copyMessage="true"/>
      <!-- ... and each topic T under MIRROR.TEST feeds every queue named MIR.anything.T. -->
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="MIRROR.TEST.&gt;" prefix="MIR.*."/>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>

    <!-- A queue gets copies only once it exists. Others come into being when a consumer first attaches. -->
    <destinations>
      <queue physicalName="MIR.COPY.MIRROR.TEST.QUEUE"/>
    </destinations>

    <systemUsage>
      <systemUsage>
        <memoryUsage><memoryUsage percentOfJvmHeap="60"/></memoryUsage>
        <storeUsage><storeUsage limit="8 gb"/></storeUsage>
        <tempUsage><tempUsage limit="2 gb"/></tempUsage>
      </systemUsage>
    </systemUsage>

    <transportConnectors>
      <transportConnector name="amqp" uri="amqp://127.0.0.1:${amqp.port:5672}?transport.tcpNoDelay=true"/>
    </transportConnectors>
  </broker>
</beans>
