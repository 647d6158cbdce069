<?xml version="1.0" encoding="UTF-8"?>
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
                           http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <bean class="org.springframework.context.support.PropertySourcesPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="test" dataDirectory="data" useJmx="false" schedulerSupport="true">
    <plugins>
      <simpleAuthenticationPlugin anonymousAccessAllowed="true">
        <users>
          <authenticationUser username="guest" password="guest" groups="everyone"/>
        </users>
      </simpleAuthenticationPlugin>
    </plugins>

    <systemUsage>
      <systemUsage>
        <memoryUsage><memoryUsage percentOfJvmHeap="60"/></memoryUsage>
        <storeUsage><storeUsage limit="8 gb"/></storeUsage>
        <tempUsage><tempUsage limit="2 gb"/></tempUsage>
      </systemUsage>
    </systemUsage>

    <transportConnectors>
      <transportConnector name="amqp" uri="amqp://127.0.0.1:${amqp.port}?transport.tcpNoDelay=true"/>
      <transportConnector name="tls" uri="amqp+ssl://127.0.0.1:${tls.port}?transport.tcpNoDelay=true"/>
      <transportConnector name="ws" uri="ws://127.0.0.1:${ws.port}"/>
      <transportConnector name="wss" uri="wss://127.0.0.1:${wss.port}"/>
    </transportConnectors>
  </broker>
</beans>
